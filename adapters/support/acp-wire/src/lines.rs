//! One message a line.

use std::{io, mem};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

/// Reads lines of bounded length, whatever bytes they hold.
pub struct Lines<R> {
    reader: BufReader<R>,
    max_bytes: usize,
    partial: Line,
}

/// A line that is not blank.
#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    /// Its bytes, without the line ending.
    Whole(Vec<u8>),
    /// It passed the limit, and was thrown away as it came.
    TooLong,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, max_bytes: usize) -> Self {
        Self { reader: BufReader::new(reader), max_bytes, partial: Line::Whole(Vec::new()) }
    }

    /// The next line, or `None` at the end. The last line needs no ending. Cancel-safe.
    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        loop {
            let buffered = self.reader.fill_buf().await?;
            if buffered.is_empty() {
                return Ok(self.finish());
            }
            let end = buffered.iter().position(|&byte| byte == b'\n');
            let piece = &buffered[..end.unwrap_or(buffered.len())];
            match &mut self.partial {
                // The byte to spare may turn out to be a CR.
                Line::Whole(line)
                    if line.len() + piece.len() <= self.max_bytes.saturating_add(1) =>
                {
                    line.extend_from_slice(piece);
                }
                partial => *partial = Line::TooLong,
            }
            let used = piece.len() + usize::from(end.is_some());
            self.reader.consume(used);
            if let Some(line) = end.and_then(|_| self.finish()) {
                return Ok(Some(line));
            }
        }
    }

    fn finish(&mut self) -> Option<Line> {
        let Line::Whole(mut line) = mem::replace(&mut self.partial, Line::Whole(Vec::new())) else {
            return Some(Line::TooLong);
        };
        line.pop_if(|last| *last == b'\r');
        if line.len() > self.max_bytes {
            return Some(Line::TooLong);
        }
        (!line.trim_ascii().is_empty()).then_some(Line::Whole(line))
    }
}

/// Writes a message and its line ending, and flushes them.
pub async fn write_line(
    writer: &mut (impl AsyncWrite + Unpin),
    mut message: String,
) -> io::Result<()> {
    message.push('\n');
    writer.write_all(message.as_bytes()).await?;
    writer.flush().await
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(input: &[u8], max_bytes: usize) -> Vec<Line> {
        let mut lines = Lines::new(input, max_bytes);
        let mut all = Vec::new();
        while let Some(line) = lines.next().await.unwrap() {
            all.push(line);
        }
        all
    }

    fn whole(bytes: &[u8]) -> Line {
        Line::Whole(bytes.to_vec())
    }

    #[tokio::test]
    async fn blank_lines_and_line_endings_are_dropped_and_other_bytes_kept() {
        let lines = read(b"a\r\n\n \t\r\n\xff\rb\nlast", 10).await;
        assert_eq!(lines, [whole(b"a"), whole(b"\xff\rb"), whole(b"last")]);
    }

    #[tokio::test]
    async fn a_line_past_the_limit_is_skipped_and_the_next_is_read() {
        let input = [b"abc\r\nabcd\n", &[b'x'; 100_000][..], b"\nabc\nabcde"].concat();
        let expected = [whole(b"abc"), Line::TooLong, Line::TooLong, whole(b"abc"), Line::TooLong];
        assert_eq!(read(&input, 3).await, expected);
    }
}
