//! U+0000 becomes U+FFFD in everything that a task holds, on every store, because Postgres
//! cannot keep it in text and the stores must agree.

use std::mem;

use serde_json::{Map, Value};

use crate::json;

pub(crate) trait Scrub {
    fn scrub(&mut self);

    fn scrubbed(mut self) -> Self
    where
        Self: Sized,
    {
        self.scrub();
        self
    }
}

/// Implements [`Scrub`] and [`Weigh`](crate::Weigh) for a struct, by the fields that hold content.
macro_rules! content_fields {
    ($type:ty: $($field:ident),+) => {
        impl $crate::scrub::Scrub for $type {
            fn scrub(&mut self) {
                $(self.$field.scrub();)+
            }
        }

        impl $crate::Weigh for $type {
            fn weight(&self) -> usize {
                0 $(+ $crate::Weigh::weight(&self.$field))+
            }
        }
    };
}
pub(crate) use content_fields;

impl Scrub for String {
    fn scrub(&mut self) {
        if self.contains('\0') {
            *self = self.replace('\0', "\u{fffd}");
        }
    }
}

impl<T: Scrub> Scrub for Option<T> {
    fn scrub(&mut self) {
        self.iter_mut().for_each(T::scrub);
    }
}

impl<T: Scrub> Scrub for Vec<T> {
    fn scrub(&mut self) {
        self.iter_mut().for_each(T::scrub);
    }
}

impl Scrub for Map<String, Value> {
    fn scrub(&mut self) {
        if self.keys().any(|key| key.contains('\0') || json::is_reserved(key)) {
            let fit = |key| json::defused(key).scrubbed();
            *self = mem::take(self).into_iter().map(|(key, value)| (fit(key), value)).collect();
        }
        self.values_mut().for_each(Value::scrub);
    }
}

impl Scrub for Value {
    fn scrub(&mut self) {
        match self {
            Self::String(text) => text.scrub(),
            Self::Array(items) => items.scrub(),
            Self::Object(fields) => fields.scrub(),
            Self::Null | Self::Bool(_) | Self::Number(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_that_could_not_be_read_back_is_marked() {
        let value = json!({"$serde_json::private::RawValue": "x"}).scrubbed();
        assert_eq!(serde_json::from_str::<Value>(&value.to_string()).unwrap(), value);
    }

    #[test]
    fn nul_is_replaced_at_any_depth_and_its_spelling_is_not() {
        let value = json!({"a\0": [{"b": "c\0 \\u0000"}, 7]}).scrubbed();
        assert_eq!(value, json!({"a\u{fffd}": [{"b": "c\u{fffd} \\u0000"}, 7]}));
    }
}
