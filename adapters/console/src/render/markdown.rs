//! A reply's Markdown, as steps from which the page makes elements. No HTML is ever written or parsed.
//!
//! A step is a text, `[kind]` or `[kind, detail]` to begin an element, or `0` to end one.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    mem,
};

use linkify::{LinkFinder, LinkKind};
use partywall_core::{agent::FilePath, offload};
use percent_encoding::percent_decode_str;
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeWithOffset,
};
use serde_json::{Value, json};
use url::Url;

use super::{Paths, code};

/// Each few bytes can become an element, so a longer text stays plain.
const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;
const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);

/// How much code one answer to the page highlights.
pub(super) const CODE_BYTES: usize = 128 << 10;

/// The blocks of `text` from the first that has changed, with that one's index. `known` has a digest of
/// each block that the page has, and is brought up to date.
pub(super) fn blocks(
    text: &str,
    known: &mut Vec<u64>,
    paths: &Paths,
    code_room: &mut usize,
) -> (usize, Vec<Value>) {
    if text.len() > MAX_BYTES {
        known.clear();
        return (0, vec![json!([["plain"], text, 0])]);
    }
    offload(text.len().saturating_mul(8), || {
        let parser = Parser::new_ext(text, OPTIONS).into_offset_iter();
        // A definition that comes later makes a link of what came before.
        let definitions =
            parser.reference_definitions().iter().map(|(_, it)| it.span.len()).sum::<usize>();
        let (earlier, mut changed) = (mem::take(known), Vec::new());
        let (mut events, mut depth) = (Vec::new(), 0_usize);
        for (event, span) in TextMergeWithOffset::new(parser) {
            depth = depth + usize::from(matches!(event, Event::Start(_)))
                - usize::from(matches!(event, Event::End(_)));
            events.push(event);
            if depth == 0 {
                let mut hasher = DefaultHasher::new();
                (&text[span], definitions).hash(&mut hasher);
                let (digest, block) = (hasher.finish(), mem::take(&mut events));
                if !changed.is_empty() || earlier.get(known.len()) != Some(&digest) {
                    changed.push(Block::write(block, paths, code_room));
                }
                known.push(digest);
            }
        }
        (known.len() - changed.len(), changed)
    })
}

#[derive(Default)]
struct Block {
    steps: Vec<Value>,
    /// For each element that has begun: whether it was written, and whether it is a link.
    open: Vec<(bool, bool)>,
    /// The language and the text of the block of code that is open.
    code: Option<(String, String)>,
    alignments: Vec<Alignment>,
    column: usize,
}

impl Block {
    fn write(events: Vec<Event>, paths: &Paths, code_room: &mut usize) -> Value {
        let mut block = Self::default();
        for event in events {
            match event {
                Event::Start(tag) => block.begin(tag, paths),
                Event::End(tag) => block.end(tag, code_room),
                Event::Text(text) => block.text(&text),
                Event::Code(text) => block.leaf(json!(["code"]), &text),
                Event::Html(text) | Event::InlineHtml(text) => block.steps.push((*text).into()),
                Event::SoftBreak | Event::HardBreak => block.leaf(json!(["br"]), ""),
                Event::Rule => block.leaf(json!(["hr"]), ""),
                Event::TaskListMarker(is_done) => {
                    block.steps.push(if is_done { "☑ " } else { "☐ " }.into())
                }
                _ => {}
            }
        }
        block.steps.into()
    }

    fn begin(&mut self, tag: Tag, paths: &Paths) {
        let (is_link, is_image) =
            (matches!(tag, Tag::Link { .. } | Tag::Image { .. }), matches!(tag, Tag::Image { .. }));
        let step = match tag {
            Tag::Paragraph => json!(["p"]),
            Tag::HtmlBlock => json!(["plain"]),
            Tag::Heading { level, .. } => json!(["heading", level as u8]),
            Tag::BlockQuote(_) => json!(["blockquote"]),
            Tag::List(None) => json!(["ul"]),
            Tag::List(Some(start)) => json!(["ol", start]),
            Tag::Item => json!(["li"]),
            Tag::Emphasis => json!(["em"]),
            Tag::Strong => json!(["strong"]),
            Tag::Strikethrough => json!(["del"]),
            Tag::CodeBlock(kind) => {
                let language = if let CodeBlockKind::Fenced(info) = &kind {
                    info.split([' ', ',']).next()
                } else {
                    None
                };
                json!([
                    "block",
                    self.code.insert((language.unwrap_or_default().into(), String::new())).0
                ])
            }
            Tag::Table(alignments) => {
                self.alignments = alignments;
                json!(["table"])
            }
            Tag::TableHead | Tag::TableRow => {
                self.column = 0;
                json!(["tr"])
            }
            Tag::TableCell => self.cell(),
            Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
                link(&format!("mailto:{dest_url}"), paths)
            }
            Tag::Link { dest_url, .. } => link(&dest_url, paths),
            // An image from elsewhere is only ever a link, since fetching it could carry data out.
            Tag::Image { dest_url, .. } => match link(&dest_url, paths) {
                own if own[0] == "file" => json!(["picture", own[1]]),
                other => other,
            },
            _ => Value::Null,
        };
        let is_written =
            !step.is_null() && self.open.len() < MAX_DEPTH && !(is_link && self.is_in_link());
        self.open.push((is_written, is_link));
        self.steps.extend(is_written.then_some(step));
        self.steps.extend(is_image.then(|| "Image: ".into()));
    }

    fn cell(&mut self) -> Value {
        let alignment = match self.alignments.get(self.column) {
            Some(Alignment::Center) => "center",
            Some(Alignment::Right) => "right",
            _ => "",
        };
        self.column += 1;
        json!(["cell", alignment])
    }

    fn end(&mut self, tag: TagEnd, code_room: &mut usize) {
        if let Some((language, text)) = self.code.take_if(|_| tag == TagEnd::CodeBlock) {
            for run in code::runs(&language, text.strip_suffix('\n').unwrap_or(&text), code_room) {
                match run {
                    (Some(class), text) => self.leaf(json!(["token", class]), &text),
                    (None, text) => self.steps.push(text.into()),
                }
            }
        }
        self.steps.extend(self.open.pop().filter(|(is_written, _)| *is_written).map(|_| 0.into()));
    }

    fn text(&mut self, text: &str) {
        if let Some((_, code)) = &mut self.code {
            return code.push_str(text);
        }
        for span in LinkFinder::new().kinds(&[LinkKind::Url]).spans(text) {
            match span.kind().filter(|_| !self.is_in_link()).and_then(|_| address(span.as_str())) {
                Some(url) => self.leaf(json!(["a", url]), span.as_str()),
                None => self.steps.push(span.as_str().into()),
            }
        }
    }

    fn leaf(&mut self, step: Value, text: &str) {
        self.steps.extend([step, text.into(), 0.into()]);
    }

    fn is_in_link(&self) -> bool {
        self.open.iter().take(MAX_DEPTH).any(|(_, is_link)| *is_link)
    }
}

/// A link to a page, or to a file in her work folder. Anything else is only its text.
fn link(destination: &str, paths: &Paths) -> Value {
    if let Some(url) = address(destination) {
        return json!(["a", url]);
    }
    let path = paths.relative(&percent_decode_str(destination).decode_utf8_lossy());
    let path = path.trim_start_matches("./");
    let is_file = paths.has_folder() && !path.contains([':', '#']);
    let names = path.parse::<FilePath>().ok().filter(|it| is_file && !it.names().is_empty());
    names.map_or(Value::Null, |it| json!(["file", it.names().join("/")]))
}

fn address(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "mailto"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(text: &str, known: &mut Vec<u64>) -> (usize, Vec<Value>) {
        blocks(text, known, &Paths::default(), &mut { CODE_BYTES })
    }

    fn steps(text: &str) -> Value {
        changes(text, &mut Vec::new()).1.into()
    }

    #[test]
    fn only_the_blocks_that_have_changed_are_given_again() {
        let mut known = Vec::new();
        assert_eq!(changes("# A\n\nb", &mut known).1.len(), 2);
        assert_eq!(
            changes("# A\n\nb *c*", &mut known),
            (1, vec![json!([["p"], "b ", ["em"], "c", 0, 0])])
        );
        assert_eq!(changes("# A\n\nb *c*", &mut known), (2, vec![]));
    }

    #[test]
    fn markup_is_text_an_image_is_a_link_and_a_link_is_only_to_a_page() {
        assert_eq!(steps("a <b>"), json!([[["p"], "a ", "<b>", 0]]));
        assert_eq!(
            steps("![a](https://x.test)"),
            json!([[["p"], ["a", "https://x.test/"], "Image: ", "a", 0, 0]])
        );
        for destination in
            ["javascript:x", "JaVa&#9;Script:x", "data:text/html,x", "//x.test", "sign-out"]
        {
            assert_eq!(
                steps(&format!("[a]({destination})")),
                json!([[["p"], "a", 0]]),
                "{destination}"
            );
        }
    }

    #[test]
    fn nesting_is_bounded_and_its_text_is_kept() {
        let deep = steps(&format!("{}deep", "> ".repeat(10_000)));
        assert_eq!(deep[0].as_array().unwrap().len(), 2 * MAX_DEPTH + 1);
        assert_eq!(deep[0][MAX_DEPTH], "deep");
    }
}
