//! Bounds on records, so that whatever is stored can be read back and sent.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};

use super::MAX_MESSAGE_BYTES;
use crate::hub::{ErrorCode, HubError};

/// What is left of a message once the frame around a record is taken off.
pub(crate) const MAX_RECORD: usize = MAX_MESSAGE_BYTES - 256;

/// JSON parsers stop at about 128 levels, and frames and stores add a few of their own.
const MAX_DEPTH: usize = 100;

/// The length of a record as JSON, if that is within `limit`.
pub(crate) fn measure(
    what: &str,
    record: &impl Serialize,
    limit: usize,
) -> Result<usize, HubError> {
    let mut length = Length(0);
    record.serialize(&mut Serializer::with_formatter(&mut length, Depth(0))).map_err(|_| {
        HubError::protocol(format!("The {what} nests more than {MAX_DEPTH} levels deep."))
    })?;
    if length.0 > limit {
        let message = format!("The {what} takes {} bytes, and the limit is {limit}.", length.0);
        return Err(HubError::new(ErrorCode::TooLarge, message));
    }
    Ok(length.0)
}

struct Length(usize);

impl Write for Length {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Depth(usize);

impl Formatter for Depth {
    fn begin_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.0 += 1;
        if self.0 > MAX_DEPTH {
            return Err(io::ErrorKind::InvalidData.into());
        }
        writer.write_all(b"[")
    }

    fn end_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.0 -= 1;
        writer.write_all(b"]")
    }

    // Only the length is kept, so one kind of bracket does for both.
    fn begin_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.begin_array(writer)
    }

    fn end_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.end_array(writer)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_record_may_reach_its_limits_but_not_pass_them() {
        let record = json!({"a": ["é\0", 1.5, {}]});
        let length = record.to_string().len();
        assert_eq!(measure("record", &record, length), Ok(length));
        assert_eq!(measure("record", &record, length - 1).unwrap_err().code(), ErrorCode::TooLarge);

        let deep = (0..MAX_DEPTH).fold(json!(0), |inner, _| json!([inner]));
        assert!(measure("record", &deep, MAX_RECORD).is_ok());
        let deeper = measure("record", &json!({"a": deep}), MAX_RECORD);
        assert_eq!(deeper.unwrap_err().code(), ErrorCode::ProtocolError);
    }
}
