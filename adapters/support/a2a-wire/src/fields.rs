//! Reads a JSON object as loosely as ProtoJSON allows.

use serde_json::{Map, Value};

/// A field is missing or wrong. It names the field, and never its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct Malformed {
    pub field: &'static str,
    pub problem: &'static str,
}

impl Malformed {
    pub fn new(field: &'static str, problem: &'static str) -> Self {
        Self { field, problem }
    }

    pub fn missing(field: &'static str) -> Self {
        Self::new(field, "is required")
    }
}

/// An object whose fields are taken one by one, by their camel-case names. The snake-case name
/// does as well, null counts as absent, and whatever is not taken is ignored.
#[derive(Clone, Debug, Default)]
pub struct Fields(pub Map<String, Value>);

impl Fields {
    pub fn of(field: &'static str, value: Value) -> Result<Self, Malformed> {
        match value {
            Value::Object(fields) => Ok(Self(fields)),
            _ => Err(Malformed::new(field, "must be an object")),
        }
    }

    pub fn value(&mut self, name: &'static str) -> Option<Value> {
        let camel = self.0.remove(name).filter(|value| !value.is_null());
        camel.or_else(|| {
            let key = self.0.keys().find(|key| is_snake_case_of(key, name))?.clone();
            self.0.remove(&key).filter(|value| !value.is_null())
        })
    }

    /// A string, which may be empty.
    pub fn text(&mut self, name: &'static str) -> Result<Option<String>, Malformed> {
        self.value(name).map(|value| string(name, value)).transpose()
    }

    /// A string, with an empty one counting as absent.
    pub fn string(&mut self, name: &'static str) -> Result<Option<String>, Malformed> {
        Ok(self.text(name)?.filter(|text| !text.is_empty()))
    }

    pub fn required(&mut self, name: &'static str) -> Result<String, Malformed> {
        self.string(name)?.ok_or(Malformed::missing(name))
    }

    pub fn integer(&mut self, name: &'static str) -> Result<Option<i64>, Malformed> {
        let read = |value| integer(&value).ok_or(Malformed::new(name, "must be an integer"));
        self.value(name).map(read).transpose()
    }

    /// A boolean, or one spelled out, as in a query string.
    pub fn boolean(&mut self, name: &'static str) -> Result<Option<bool>, Malformed> {
        let read = |value: Value| {
            let flag =
                value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok());
            flag.ok_or(Malformed::new(name, "must be true or false"))
        };
        self.value(name).map(read).transpose()
    }

    pub fn object(&mut self, name: &'static str) -> Result<Option<Self>, Malformed> {
        self.value(name).map(|value| Self::of(name, value)).transpose()
    }

    /// An object that is required.
    pub fn nested(&mut self, name: &'static str) -> Result<Self, Malformed> {
        self.object(name)?.ok_or(Malformed::missing(name))
    }

    /// An object, or an empty one if it is absent.
    pub fn object_or_empty(&mut self, name: &'static str) -> Result<Self, Malformed> {
        Ok(self.object(name)?.unwrap_or_default())
    }

    pub fn objects(&mut self, name: &'static str) -> Result<Vec<Self>, Malformed> {
        let not_objects = |_| Malformed::new(name, "must be a list of objects");
        self.list(name)?.into_iter().map(|item| Self::of(name, item).map_err(not_objects)).collect()
    }

    pub fn strings(&mut self, name: &'static str) -> Result<Vec<String>, Malformed> {
        let not_strings = |_| Malformed::new(name, "must be a list of strings");
        self.list(name)?.into_iter().map(|item| string(name, item).map_err(not_strings)).collect()
    }

    fn list(&mut self, name: &'static str) -> Result<Vec<Value>, Malformed> {
        match self.value(name) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => Ok(items),
            Some(_) => Err(Malformed::new(name, "must be a list")),
        }
    }
}

fn string(name: &'static str, value: Value) -> Result<String, Malformed> {
    match value {
        Value::String(text) => Ok(text),
        _ => Err(Malformed::new(name, "must be a string")),
    }
}

/// ProtoJSON writes an integer as a number, a whole float, or a string.
pub(crate) fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| match value {
        Value::String(text) => text.parse().ok(),
        _ => value.as_f64()?.to_string().parse().ok(),
    })
}

fn is_snake_case_of(key: &str, camel: &str) -> bool {
    let snake = camel.bytes().flat_map(|byte| {
        byte.is_ascii_uppercase().then_some(b'_').into_iter().chain([byte.to_ascii_lowercase()])
    });
    snake.eq(key.bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_that_protojson_allows_is_read() {
        let json = json!({
            "task_id": "t", "contextId": "", "pageToken": null, "a": "7", "b": 7.0, "c": 7.5,
        });
        let mut fields = Fields::of("params", json).unwrap();
        assert_eq!(fields.string("taskId"), Ok(Some("t".into())));
        assert_eq!((fields.string("contextId"), fields.string("pageToken")), (Ok(None), Ok(None)));
        assert_eq!((fields.integer("a"), fields.integer("b")), (Ok(Some(7)), Ok(Some(7))));
        assert_eq!(fields.integer("c").unwrap_err().to_string(), "c must be an integer");
    }
}
