//! The flat forms that MCP servers ask people to fill in, for someone who may have only text.

use partywall_core::json::parse;
use serde_json::{Map, Value};

type Fields = Map<String, Value>;

/// The fields, and how to answer.
pub(super) fn describe(schema: &Value) -> String {
    let line = |(name, field): (&String, &Value)| {
        let choices = Vec::from_iter(choices(field).into_iter().map(Value::to_string)).join(", ");
        let facts = [
            field["type"].as_str().map(Into::into),
            Some(choices).filter(|it| !it.is_empty()).map(|it| format!("one of {it}")),
            field.get("default").map(|it| format!("by default {it}")),
            is_required(schema, name).then(|| "required".into()),
        ];
        let about =
            field["description"].as_str().or(field["title"].as_str()).map(|it| format!(": {it}"));
        format!(
            "- {name} ({}){}\n",
            Vec::from_iter(facts.into_iter().flatten()).join("; "),
            about.unwrap_or_default()
        )
    };
    let how = match fields(schema).count() {
        0 => "Answer yes or no.",
        1 => "Answer with the value, or with \"decline\".",
        _ => "Answer with a JSON object of these fields, or with \"decline\".",
    };
    String::from_iter(fields(schema).map(line)) + how
}

/// Her answer, which is an object or words, with the defaults added. It is `None` if she declines.
pub(super) fn fill(schema: &Value, answer: Value) -> Option<Result<Fields, String>> {
    let all = Vec::from_iter(fields(schema));
    let given = match (answer, &all[..]) {
        (Value::Object(given), _) => Ok(given),
        (Value::String(words), _) if words.trim().eq_ignore_ascii_case("decline") => return None,
        (Value::String(words), []) => match yes_or_no(&words) {
            Some(is_yes) => Ok(is_yes.then(Fields::new)?),
            None => Err("expected yes or no".into()),
        },
        (Value::String(words), _) if words.trim_start().starts_with('{') => {
            parse(&words).map_err(|_| "it is not valid JSON".into())
        }
        (value, [(name, field)]) => Ok(Fields::from_iter([((*name).clone(), read(field, value))])),
        _ => Err("expected a JSON object".into()),
    };
    Some(given.and_then(|given| checked(schema, given)))
}

fn checked(schema: &Value, mut given: Fields) -> Result<Fields, String> {
    let mut content = Fields::new();
    for (name, field) in fields(schema) {
        let value = given.remove(name).filter(|it| !it.is_null()).or(field.get("default").cloned());
        match value.map(|value| read(field, value)) {
            Some(value) if fits(field, &value) => _ = content.insert(name.clone(), value),
            Some(_) => return Err(format!("{name} does not take that value")),
            None if is_required(schema, name) => return Err(format!("{name} is required")),
            None => {}
        }
    }
    given.keys().next().map_or(Ok(content), |other| Err(format!("there is no field {other}")))
}

/// Words as the field's type, if they are one. Some doors give every number as a fraction.
fn read(field: &Value, value: Value) -> Value {
    let read = match (field["type"].as_str(), &value) {
        (Some("boolean"), Value::String(words)) => yes_or_no(words).map(Value::Bool),
        (Some("string"), Value::String(words)) => Some(words.trim().into()),
        (_, Value::String(words)) => parse(words).ok(),
        (Some("integer"), Value::Number(number)) => {
            number.as_f64().filter(|_| number.is_f64()).and_then(|it| parse(&it.to_string()).ok())
        }
        _ => None,
    };
    read.unwrap_or(value)
}

fn fits(field: &Value, value: &Value) -> bool {
    let is_offered = |value| choices(field).is_empty() || choices(field).contains(&value);
    match (field["type"].as_str(), value) {
        (Some("array"), Value::Array(items)) => items.iter().all(is_offered),
        (Some("string"), Value::String(_)) => is_offered(value),
        (Some("boolean"), Value::Bool(_)) | (Some("number"), Value::Number(_)) => true,
        (Some("integer"), Value::Number(number)) => !number.is_f64(),
        _ => false,
    }
}

fn choices(field: &Value) -> Vec<&Value> {
    let field = field.get("items").unwrap_or(field);
    let list = |key| field[key].as_array().into_iter().flatten();
    list("enum").chain(list("oneOf").chain(list("anyOf")).map(|titled| &titled["const"])).collect()
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
}

fn yes_or_no(words: &str) -> Option<bool> {
    match &*words.trim().trim_end_matches(['.', '!']).to_lowercase() {
        "yes" | "y" | "true" => Some(true),
        "no" | "n" | "false" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_is_sent_only_if_it_fits_and_only_yes_confirms() {
        let one = |field| json!({"properties": {"a": field}, "required": ["a"]});
        let two = json!({"properties": {"n": {"type": "integer"}, "s": {"type": "string", "default": "x"}}});
        let (none, colour) = (json!({}), one(json!({"type": "string", "enum": ["red", "blue"]})));
        for (schema, answer, expected) in [
            (&none, json!(" Yes. "), json!({})),
            (&none, json!("no"), json!("declined")),
            (&none, json!("yes, but not all"), json!("unfit")),
            (&colour, json!("red\n"), json!({"a": "red"})),
            (&colour, json!("green"), json!("unfit")),
            (&colour, json!({}), json!("unfit")),
            (&colour, json!("Decline"), json!("declined")),
            (&one(json!({"type": "boolean"})), json!("no"), json!({"a": false})),
            (&one(json!({"type": "string"})), json!("007"), json!({"a": "007"})),
            (&two, json!({"n": 3.0}), json!({"n": 3, "s": "x"})),
            (&two, json!(r#"{"n": "4", "s": "y"}"#), json!({"n": 4, "s": "y"})),
            (&two, json!({"n": 3.5}), json!("unfit")),
            (&two, json!({"m": 3}), json!("unfit")),
            (&two, json!("three"), json!("unfit")),
        ] {
            let filled = fill(schema, answer.clone());
            let outcome =
                filled.map_or(json!("declined"), |it| it.map_or(json!("unfit"), Value::Object));
            assert_eq!(outcome, expected, "{answer}");
        }
    }
}
