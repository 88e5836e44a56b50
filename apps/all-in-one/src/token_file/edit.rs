//! Adds an entry to `auth.tokens`, or removes one, and keeps the comments around it.

use std::mem;

use toml_edit::{
    Decor, DocumentMut, InlineTable, Item, RawString, Table, Value,
    visit_mut::{self, VisitMut},
};

pub(super) fn with_entry(text: &str, entry: InlineTable) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let Some(list) = tokens(&mut document).and_then(Item::as_array_mut) else {
        // At the very end, where no setting that is commented out can come to fall under it.
        let gap = match text.chars().last() {
            None => "",
            Some('\n') => "\n",
            Some(_) => "\n\n",
        };
        return Some(format!("{text}{gap}[[auth.tokens]]\n{}", entry.into_table()));
    };
    let indent = if list.to_string().contains('\n') { "\n  " } else { "" };
    list.insert_formatted(0, Value::from(entry).decorated(indent, ""));
    Some(document.to_string())
}

/// `toml_edit` would drop the comments above the entry, so they go to whatever follows it.
pub(super) fn without_entry(text: &str, index: usize) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    match tokens(&mut document)? {
        Item::ArrayOfTables(list) if index < list.len() => {
            let entry = list.remove(index);
            let keys = entry.iter().filter_map(|(name, _)| Some(entry.key(name)?.leaf_decor()));
            let comments = comments([entry.decor()].into_iter().chain(keys).map(Decor::prefix));
            let mut next = NextTable { position: entry.position()? + 1, comments };
            next.visit_document_mut(&mut document);
            document.set_trailing(next.comments + document.trailing().as_str()?);
        }
        Item::Value(Value::Array(list)) if index < list.len() => {
            let entry = list.remove(index);
            let comments = comments([entry.decor().prefix(), entry.decor().suffix()]);
            match list.get_mut(index) {
                Some(next) => prepend(comments, next.decor_mut()),
                None if comments.is_empty() => {}
                None => list.set_trailing(comments + list.trailing().as_str()?.trim_start()),
            }
        }
        _ => return None,
    }
    Some(document.to_string())
}

fn tokens(document: &mut DocumentMut) -> Option<&mut Item> {
    document.get_mut("auth")?.as_table_like_mut()?.get_mut("tokens")
}

fn comments<'a>(gaps: impl IntoIterator<Item = Option<&'a RawString>>) -> String {
    let commented =
        gaps.into_iter().filter_map(|gap| gap?.as_str()).filter(|gap| gap.contains('#'));
    commented.flat_map(|gap| [gap.trim_end(), "\n"]).collect()
}

fn prepend(comments: String, decor: &mut Decor) {
    decor.set_prefix(comments + decor.prefix().and_then(RawString::as_str).unwrap_or_default());
}

/// Gives the comments to the table at this position in the file, if there is one.
struct NextTable {
    position: isize,
    comments: String,
}

impl VisitMut for NextTable {
    fn visit_table_mut(&mut self, table: &mut Table) {
        if table.position() == Some(self.position) {
            prepend(mem::take(&mut self.comments), table.decor_mut());
        }
        visit_mut::visit_table_mut(self, table);
    }
}
