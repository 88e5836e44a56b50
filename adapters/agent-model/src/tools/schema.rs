//! A tool's schema, in the form that every provider takes.

use serde_json::{Map, Value, json};

/// Providers refuse these at the root. Gemini refuses `$schema`.
const NOT_AT_ROOT: &str = "$schema $ref anyOf oneOf allOf enum const not if then else";
const MAX_DEPTH: usize = 8;

/// A plain object with every property that any form of the arguments has. The server still checks
/// what it is sent. `None` if the arguments are not an object.
pub(super) fn adapted(schema: &Map<String, Value>) -> Option<Value> {
    let whole = Value::from(schema.clone());
    let types =
        schema.get("type").map(|kind| kind.as_array().cloned().unwrap_or(vec![kind.clone()]));
    if types.is_some_and(|types| !types.contains(&json!("object"))) {
        return None;
    }
    let Fields { properties, required } = Fields::of(&whole, &whole, 0);
    let mut plain = schema.clone();
    plain
        .retain(|key, _| key != "required" && NOT_AT_ROOT.split(' ').all(|refused| refused != key));
    plain.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    plain.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
    let mut plain = plain.into();
    give_arrays_items(&mut plain);
    Some(plain)
}

#[derive(Default)]
struct Fields {
    properties: Map<String, Value>,
    required: Vec<Value>,
}

impl Fields {
    fn of(schema: &Value, whole: &Value, depth: usize) -> Self {
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        let mut fields = Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: list("required").cloned().collect(),
        };
        // A reference may lead back to itself, and through many branches.
        let referred = schema["$ref"]
            .as_str()
            .filter(|_| depth < 2)
            .and_then(|to| whole.pointer(to.strip_prefix('#')?));
        let inner = |schema| {
            if depth < MAX_DEPTH { Self::of(schema, whole, depth + 1) } else { Self::default() }
        };
        list("allOf").chain(referred).map(inner).for_each(|part| fields.add(part));
        let either = |mut one: Self, mut other: Self| {
            one.required.retain(|name| other.required.contains(name));
            other.required.clear();
            one.add(other);
            one
        };
        list("anyOf")
            .chain(list("oneOf"))
            .map(inner)
            .reduce(either)
            .into_iter()
            .for_each(|part| fields.add(part));
        fields
    }

    fn add(&mut self, more: Self) {
        for (name, schema) in more.properties {
            let known = self.properties.entry(name).or_insert(schema.clone());
            if *known != schema {
                *known = json!({"anyOf": [known.take(), schema]});
            }
        }
        for name in more.required {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
    }
}

/// OpenAI refuses an array that does not say what it holds.
fn give_arrays_items(schema: &mut Value) {
    match schema {
        Value::Array(list) => list.iter_mut().for_each(give_arrays_items),
        Value::Object(fields) => {
            let is_array = |kind: &Value| {
                kind == "array" || kind.as_array().is_some_and(|all| all.contains(&json!("array")))
            };
            if fields.get("type").is_some_and(is_array) {
                fields.entry("items").or_insert(json!({}));
            }
            fields.values_mut().for_each(give_arrays_items);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(schema: Value) -> Option<Value> {
        adapted(schema.as_object().unwrap())
    }

    #[test]
    fn a_union_becomes_one_object_that_requires_what_all_its_forms_do() {
        let form = |kind, field: &str| {
            let properties = json!({"kind": {"const": kind}, field: {"type": "array"}});
            json!({"properties": properties, "required": ["kind", field]})
        };
        let schema = json!({"$defs": {"b": form("b", "y")}, "anyOf": [form("a", "x"), {"$ref": "#/$defs/b"}]});
        let plain = plain(schema).unwrap();
        let list = json!({"type": "array", "items": {}});
        assert_eq!(
            plain["properties"],
            json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "x": list, "y": list})
        );
        assert_eq!(
            json!([plain["type"], plain["required"], plain["anyOf"]]),
            json!(["object", ["kind"], null])
        );
    }

    #[test]
    fn a_plain_object_stays_and_what_is_no_object_is_refused() {
        let object = json!({"type": "object", "properties": {"type": {"type": "string"}}, "required": ["type"]});
        assert_eq!(plain(object.clone()), Some(object));
        assert_eq!(plain(json!({"$ref": "#"})), Some(json!({"type": "object", "properties": {}})));
        assert_eq!(plain(json!({"type": "string"})), None);
    }
}
