//! Lets a person answer in words where an agent has asked with data.

use partywall_core::{
    content::{Content, Message, Part},
    json::parse,
};
use serde_json::{Map, Value, json};

/// How Google's ADK marks the data of a call, and of its answer.
const KIND: &str = "adk_type";

/// A line that says how to answer, if the question has none of its own.
pub(crate) fn hint(question: &[Part]) -> Option<Part> {
    let is_bare = question.iter().all(|part| part.as_text().is_none());
    let line = |call| {
        if is_confirmation(call) {
            "Answer yes or no."
        } else {
            "Answer in words, or with a JSON object."
        }
    };
    calls(question).next().filter(|_| is_bare).map(|call| Part::text(line(call)))
}

/// The answer in the form that the question calls for. One that has more than text is left alone.
pub(crate) fn fitted(answer: &Message, question: &[Part]) -> Option<Vec<Part>> {
    let ([only], true) =
        (&answer.parts[..], question.iter().any(|part| matches!(part.content, Content::Data(_))))
    else {
        return None;
    };
    let text = only.as_text()?.trim();
    let given = parse::<Map<String, Value>>(text).ok().map(Value::Object);
    // Any other call goes on waiting, so that one yes never confirms two.
    let Some(call) = calls(question).next() else {
        return given.map(|data| vec![Part::new(Content::Data(data))]);
    };
    let is_yes =
        ["yes", "y"].iter().any(|yes| text.trim_end_matches(['.', '!']).eq_ignore_ascii_case(yes));
    let in_words =
        if is_confirmation(call) { json!({"confirmed": is_yes}) } else { json!({"result": text}) };
    let data =
        json!({"id": call["id"], "name": call["name"], "response": given.unwrap_or(in_words)});
    let mut response = Part::new(Content::Data(data));
    response.metadata.insert(KIND.into(), "function_response".into());
    Some(vec![response])
}

fn calls(question: &[Part]) -> impl Iterator<Item = &Value> {
    question.iter().filter_map(|part| match &part.content {
        Content::Data(call) if part.metadata.get(KIND)? == "function_call" => Some(call),
        _ => None,
    })
}

fn is_confirmation(call: &Value) -> bool {
    call["name"].as_str().is_some_and(|name| name.contains("confirm"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(text: &str, question: &Part) -> Option<Value> {
        let parts =
            fitted(&Message::new("m", vec![Part::text(text)]), std::slice::from_ref(question))?;
        if let Content::Data(data) = &parts[0].content { Some(data.clone()) } else { None }
    }

    #[test]
    fn only_yes_confirms_and_only_a_question_in_data_changes_an_answer() {
        let form = Part::new(Content::Data(json!({"id": "c", "name": "adk_request_confirmation"})));
        let mut call = form.clone();
        call.metadata.insert(KIND.into(), "function_call".into());
        for (text, confirmed) in [(" Yes. ", true), ("no", false), ("yes, but not A-17", false)] {
            let response = json!({"id": "c", "name": "adk_request_confirmation", "response": {"confirmed": confirmed}});
            assert_eq!(sent(text, &call), Some(response));
        }
        assert_eq!(sent(r#"{"size": 2}"#, &form), Some(json!({"size": 2})));
        assert_eq!(sent("yes", &form), None);
        assert_eq!(sent(r#"{"size": 2}"#, &Part::text("Which?")), None);
    }
}
