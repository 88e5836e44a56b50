//! Server-sent events, read more loosely than the standard and its parsers allow: llama.cpp has
//! reported failures in a field named `error`, and then ended the stream as if all were well.

use std::{collections::VecDeque, mem};

use partywall_core::offload;

use crate::error::Error;

#[derive(Default)]
pub(super) struct Parser {
    line: Vec<u8>,
    after_cr: bool,
    data: String,
    is_error: bool,
    ready: VecDeque<Result<String, Error>>,
}

impl Parser {
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        offload(self.line.len() + self.data.len() + bytes.len(), || {
            for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
                let after_cr = mem::replace(&mut self.after_cr, piece.ends_with(b"\r"));
                match piece {
                    b"\n" if after_cr => {}
                    [line @ .., b'\n' | b'\r'] => {
                        self.line.extend(line);
                        self.end_line();
                    }
                    part => self.line.extend(part),
                }
            }
        });
    }

    /// Not every server ends its last event with a blank line.
    pub(super) fn close(&mut self) {
        self.end_line();
        self.end_event();
    }

    /// The data of the next event that has any.
    pub(super) fn next(&mut self) -> Option<Result<String, Error>> {
        self.ready.pop_front()
    }

    fn end_line(&mut self) {
        let line = mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&line);
        let line = line.trim_start_matches('\u{feff}');
        match line.split_once(':').map(|(field, value)| (field, value.trim())) {
            None if line.is_empty() => self.end_event(),
            Some(("event", name)) => self.is_error = name == "error",
            Some((field @ ("data" | "error"), value)) => {
                self.is_error |= field == "error";
                self.data.extend([value, "\n"]);
            }
            // Some servers write a failure into the stream as bare JSON.
            Some((r#"{"error""#, _)) => self.ready.push_back(Err(Error::reported(line))),
            _ => {}
        }
    }

    fn end_event(&mut self) {
        let data = mem::take(&mut self.data);
        if mem::take(&mut self.is_error) {
            self.ready.push_back(Err(Error::reported(&data)));
        } else if !data.trim().is_empty() {
            self.ready.push_back(Ok(data.trim().to_owned()));
        }
    }
}
