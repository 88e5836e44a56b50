//! The parameters that each door reads: the fields that it deserializes, and those that it takes
//! by name.

use std::collections::BTreeSet;

use super::source::{self, A2A_WIRE, DOORS, after, enclosed, first_word, literals, words};
use crate::stage::Door;

/// What no story varies, and why. An entry applies where all its names are read together.
const EXEMPT: [(Door, &[&str], &str); 8] = [
    (Door::A2a, &["jsonrpc"], "It has one valid value."),
    (Door::A2a, &["role"], "It has one valid value."),
    (Door::A2a, &["messageId"], "All messages share one, so that a clash between callers shows."),
    (Door::A2a, &["url", "token", "schemes", "credentials", "speaks_0_3"], "A stored record."),
    (Door::Acp, &["currentModeId"], "It is read from the back end's answer."),
    (
        Door::Console,
        &["choice"],
        "It only picks among the options of an approval that is in reach.",
    ),
    (Door::Hub, &["envelope", "recipient_id"], "A frame that only clients read."),
    (Door::Hub, &["limits"], "The model has no quotas, which bound how much and not to whom."),
];

/// Parameters that are read together, each with the text of its type.
struct Group {
    type_name: String,
    fields: Vec<(String, String)>,
}

/// The names of each group of parameters, less the exempt ones.
pub(super) fn read() -> BTreeSet<(Door, BTreeSet<String>)> {
    let mut read = BTreeSet::new();
    for door in DOORS {
        let mut source = source::of_door(door);
        if door == Door::A2a {
            source = with_called_functions(source, &source::of_folder(A2A_WIRE));
        }
        // The hub's door deserializes the core's types, and hands them to its services.
        let core =
            if door == Door::Hub { source::of_folder("core/src/hub") } else { String::new() };
        let (mut groups, mut records) = (groups_in(&source), structs(&core));
        exempt(door, groups.iter_mut().chain(&mut records).collect());
        let signatures = after("pub async fn ", &core).into_iter().map(arguments);
        let mut types = String::from_iter(signatures.flat_map(|it| [it, " "]));
        while let Some(Group { fields, .. }) = groups.pop() {
            types.extend(fields.iter().flat_map(|(_, of)| [of.as_str(), " "]));
            groups.extend(records.extract_if(.., |it| words(&types).any(|of| of == it.type_name)));
            read.insert((door, BTreeSet::from_iter(fields.into_iter().map(|(name, _)| name))));
        }
    }
    read.retain(|(_, names)| !names.is_empty());
    read
}

fn exempt(door: Door, mut groups: Vec<&mut Group>) {
    for (_, names, reason) in EXEMPT.iter().filter(|it| it.0 == door) {
        let has_all = |it: &Group| names.iter().all(|name| it.fields.iter().any(|f| f.0 == *name));
        let exempted = Vec::from_iter(groups.iter_mut().filter(|it| has_all(it)));
        assert!(!exempted.is_empty(), "{door:?} no longer reads the exempt {names:?}: {reason}");
        for group in exempted {
            group.fields.retain(|(name, _)| !names.contains(&name.as_str()));
        }
    }
}

fn groups_in(source: &str) -> Vec<Group> {
    let group = |fields| Group { type_name: String::new(), fields };
    let untyped = |name: String| (name, String::new());
    let declared = after("params!(", source).into_iter().map(|it| group(fields(enclosed(it))));
    // ACP's own schema is in another crate, so what counts is what the door takes out of it.
    let patterns = after("Request {", source).into_iter().map(enclosed);
    let patterns = patterns.filter(|it| it.ends_with(".. ") && !it.contains(':'));
    let destructured = patterns.map(|it| group(words(it).map(camel_case).map(untyped).collect()));
    let taken = taken_by_name(source).into_iter().map(|name| group(vec![untyped(name.into())]));
    structs(source).into_iter().chain(declared).chain(destructured).chain(taken).collect()
}

fn structs(source: &str) -> Vec<Group> {
    let derives = after("#[derive(", source).into_iter();
    let items = derives.filter(|it| enclosed(it).contains("Deserialize")).filter_map(|item| {
        let (head, body) = item.split_once('{').filter(|(head, _)| !head.contains(';'))?;
        let (mut fields, name) = (fields(enclosed(body)), head.split_once("struct ")?.1);
        if head.contains("\"camelCase\"") {
            fields.iter_mut().for_each(|(name, _)| *name = camel_case(name));
        }
        // In a macro's definition the fields are not known yet.
        (!enclosed(body).contains('$'))
            .then(|| Group { type_name: first_word(name).into(), fields })
    });
    items.collect()
}

/// From `name: Type, name: Type`.
fn fields(list: &str) -> Vec<(String, String)> {
    let pieces = Vec::from_iter(list.split(": "));
    let field = |pair: &[&str]| Some((words(pair[0]).next_back()?.into(), pair[1].into()));
    pieces.windows(2).filter_map(field).collect()
}

/// The literals that index JSON, or go to a getter: a usual one, or a function of this source that
/// takes a field's name and something to take it from.
fn taken_by_name(source: &str) -> Vec<&str> {
    let is_getter =
        |it: &&str| ["&mut ", ": &'static str"].iter().all(|p| arguments(it).contains(p));
    let own = after("fn ", source).into_iter().filter(is_getter).map(first_word);
    let getters = BTreeSet::from_iter(own.chain(["get", "contains_key", "header"]));
    let calls = getters.into_iter().flat_map(|name| [format!(".{name}("), format!(" {name}(")]);
    let passed = calls.flat_map(|call| after(&call, source)).flat_map(|it| literals(enclosed(it)));
    // An outgoing header is set by the same name, and its value may be a media type.
    let passed = passed.filter(|literal| !literal.contains('/'));
    let reads = source.lines().filter(|line| !line.contains("] ="));
    let indexes = reads.flat_map(|line| {
        let openings = line.match_indices("[\"").map(|(at, _)| line.split_at(at));
        openings.filter(|(before, _)| before.ends_with(|c: char| c.is_alphanumeric() || c == ']'))
    });
    passed.chain(indexes.filter_map(|(_, index)| literals(index).next())).collect()
}

/// Adds the functions of a library that the source calls, directly or not. Clients use the rest.
fn with_called_functions(mut source: String, library: &str) -> String {
    let mut functions = Vec::from_iter(library.split("fn ").skip(1));
    let is_called = |source: &str, function: &str| {
        ['.', ':', ' '].iter().any(|it| source.contains(&format!("{it}{}(", first_word(function))))
    };
    while let Some(at) = functions.iter().position(|function| is_called(&source, function)) {
        source.extend(["fn ", functions.swap_remove(at)]);
    }
    source
}

fn arguments(function: &str) -> &str {
    function.split_once('(').map_or("", |(_, rest)| enclosed(rest))
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |camel, word| camel + &word[..1].to_uppercase() + &word[1..])
}

#[test]
fn each_way_of_reading_a_parameter_is_found() {
    let source = r#"
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Listing { page_size: Option<u8>, by_name: BTreeMap<String, u8> }
        #[derive(Serialize)]
        struct Answer { total: u8 }
        fn flag(&mut self, name: &'static str) {}
        fn list() {
            params!(json => since: u8, until: u8);
            let ListRequest { session_id, .. } = params.parse()?;
            let all = params.flag(dialect.pick("all", "every"));
            let token = claim["token"];
            answer["next"] = ["a", "b"];
        }"#;
    let names = |it: Group| Vec::from_iter(it.fields.into_iter().map(|it| it.0)).join(" ");
    let found = Vec::from_iter(groups_in(source).into_iter().map(names));
    assert_eq!(found, ["pageSize byName", "since until", "sessionId", "all", "every", "token"]);
}
