//! What a value takes in memory. As JSON it can be a ninetieth of that, so its length is no guide.

use std::sync::Arc;

use serde_json::{Map, Value};

/// What a map allocates for its first entry.
const MAP_BYTES: usize = 640;

/// A value whose size is a caller's or an agent's choice.
pub trait Weigh {
    /// About how many bytes it has allocated.
    fn weight(&self) -> usize;
}

impl Weigh for String {
    fn weight(&self) -> usize {
        self.len()
    }
}

impl<T: Weigh> Weigh for Option<T> {
    fn weight(&self) -> usize {
        self.as_ref().map_or(0, T::weight)
    }
}

impl<T: Weigh> Weigh for Box<T> {
    fn weight(&self) -> usize {
        size_of::<T>() + T::weight(self)
    }
}

impl<T: Weigh> Weigh for Arc<T> {
    fn weight(&self) -> usize {
        size_of::<T>() + T::weight(self)
    }
}

impl<T: Weigh> Weigh for [T] {
    fn weight(&self) -> usize {
        size_of_val(self) + self.iter().map(T::weight).sum::<usize>()
    }
}

impl<T: Weigh> Weigh for Vec<T> {
    fn weight(&self) -> usize {
        self[..].weight()
    }
}

impl Weigh for Map<String, Value> {
    fn weight(&self) -> usize {
        let entry = |(key, value): (&String, &Value)| {
            size_of::<(String, Value)>() + key.weight() + value.weight()
        };
        if self.is_empty() { 0 } else { MAP_BYTES + self.iter().map(entry).sum::<usize>() }
    }
}

impl Weigh for Value {
    fn weight(&self) -> usize {
        match self {
            Self::String(text) => text.weight(),
            Self::Array(items) => items.weight(),
            Self::Object(fields) => fields.weight(),
            Self::Null | Self::Bool(_) | Self::Number(_) => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_weighs_its_length_and_small_objects_far_more() {
        assert_eq!(json!("x".repeat(7000)).weight(), 7000);
        let dense = json!(vec![json!({"": 0}); 1000]);
        assert!(dense.weight() > 90 * dense.to_string().len());
    }
}
