//! A statement's result, which comes in pages.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::root_as_message;
use arrow_schema::ArrowError;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use wakeline_core::{Error, Result};

use super::Link;
use super::http::Request;

pub struct Answer {
    pub(super) link: Arc<Link>,
    pub(super) data: Value,
}

/// Fetches its rows when it is called. It needs no session.
pub type Page = Box<dyn FnOnce() -> Result<Vec<u8>> + Send>;

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::passing(format!("a result from Snowflake cannot be read: {error}"))
}

fn damaged() -> Error {
    malformed("a page of it is damaged")
}

/// Arrow's reader takes as much memory as a message claims to need, and takes a cut within a length for the end.
fn require_whole(mut page: &[u8]) -> Option<()> {
    while !page.is_empty() {
        let (length, rest) = page.strip_prefix(&[0xFF; 4]).unwrap_or(page).split_first_chunk()?;
        let (head, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        if head.is_empty() {
            break;
        }
        page = rest.get(usize::try_from(root_as_message(head).ok()?.bodyLength()).ok()?..)?;
    }
    Some(())
}

/// Arrow's reader panics on a type that it does not know, and on a buffer that lies outside its message.
fn guarded<T>(read: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).map_err(|_| damaged())?.map_err(malformed)
}

impl Answer {
    fn columns(&self) -> &[Value] {
        self.data["rowtype"].as_array().map_or(&[], Vec::as_slice)
    }

    fn is_arrow(&self) -> bool {
        self.data["queryResultFormat"].as_str().is_some_and(|format| format.eq_ignore_ascii_case("arrow"))
    }

    /// For each column, the power of ten that its whole numbers are to be divided by.
    pub fn scales(&self) -> Vec<u32> {
        self.columns().iter().map(|column| column["scale"].as_u64().unwrap_or(0).min(38) as u32).collect()
    }

    fn chunks(&self) -> Vec<Page> {
        let given = self.data["chunkHeaders"].as_object().filter(|headers| !headers.is_empty());
        let headers: Vec<(String, String)> = match (given, self.data["qrmk"].as_str()) {
            (Some(given), _) => {
                given.iter().map(|(name, value)| (name.clone(), value.as_str().unwrap_or("").into())).collect()
            }
            (None, Some(key)) => [("algorithm", "AES256"), ("key", key)]
                .map(|(name, value)| (format!("x-amz-server-side-encryption-customer-{name}"), value.into()))
                .into(),
            (None, None) => Vec::new(),
        };
        let page = |chunk: &Value| -> Page {
            let (link, headers, url) =
                (self.link.clone(), headers.clone(), chunk["url"].as_str().unwrap_or("").to_owned());
            Box::new(move || {
                let reply = link.http.send(|_| Ok(Request::new("GET", url.clone()).headers(&headers)))?;
                if reply.is_ok() { Ok(reply.body) } else { Err(malformed(format_args!("status {}", reply.status))) }
            })
        };
        self.data["chunks"].as_array().into_iter().flatten().map(page).collect()
    }

    /// Each is for [`Self::batches`].
    pub fn pages(&self) -> Result<Vec<Page>> {
        let has_rows = self.data["rowset"].as_array().is_some_and(|rows| !rows.is_empty()) || !self.chunks().is_empty();
        if !self.is_arrow() && has_rows {
            // As text, floats come rounded.
            return Err(Error::blocked(
                "Snowflake sends rows as JSON, not as Arrow",
                "Unset GO_QUERY_RESULT_FORMAT for the user.",
            ));
        }
        let first = BASE64_STANDARD.decode(self.data["rowsetBase64"].as_str().unwrap_or("")).map_err(malformed)?;
        Ok([Box::new(|| Ok(first)) as Page].into_iter().chain(self.chunks()).collect())
    }

    pub fn batches(page: Vec<u8>) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        require_whole(&page).ok_or_else(damaged)?;
        let mut reader =
            (!page.is_empty()).then(|| guarded(|| StreamReader::try_new(Cursor::new(page), None))).transpose()?;
        Ok(std::iter::from_fn(move || {
            let mut rest = reader.take()?;
            let batch = guarded(|| rest.next().transpose()).transpose()?;
            reader = batch.is_ok().then_some(rest);
            Some(batch)
        }))
    }

    /// A small result as text, with NULL as nothing.
    fn rows(&self) -> Result<Vec<Vec<String>>> {
        let mut rows = Vec::new();
        if self.is_arrow() {
            for page in self.pages()? {
                for batch in Self::batches(page()?)? {
                    let batch = batch?;
                    let row = |row| batch.columns().iter().map(|column| array_value_to_string(column, row)).collect();
                    rows.extend((0..batch.num_rows()).map(row).collect::<Result<Vec<Vec<String>>, _>>()?);
                }
            }
            return Ok(rows);
        }
        let mut pages = vec![self.data["rowset"].clone()];
        for chunk in self.chunks() {
            pages.push(serde_json::from_slice(&[b"[", &chunk()?[..], b"]"].concat()).map_err(malformed)?);
        }
        let text = |cell: &Value| cell.as_str().unwrap_or_default().to_owned();
        let cells = |row: &Value| row.as_array().into_iter().flatten().map(text).collect();
        Ok(pages.iter().filter_map(Value::as_array).flatten().map(cells).collect())
    }

    /// These columns of each row. One that the result lacks is empty.
    pub fn named<const N: usize>(&self, names: [&str; N]) -> Result<Vec<[String; N]>> {
        let is_named =
            |column: &Value, name: &str| column["name"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(name));
        let places = names.map(|name| self.columns().iter().position(|column| is_named(column, name)));
        let pick =
            |row: Vec<String>| places.map(|place| place.and_then(|place| row.get(place)).cloned().unwrap_or_default());
        Ok(self.rows()?.into_iter().map(pick).collect())
    }

    /// The start of the first row.
    pub fn texts<const N: usize>(&self) -> Result<[String; N]> {
        let row = self.rows()?.into_iter().next().unwrap_or_default();
        row.first_chunk().cloned().ok_or_else(|| malformed("it has too few values"))
    }

    pub fn counts<const N: usize>(&self) -> Result<[u64; N]> {
        let mut counts = [0; N];
        for (count, text) in counts.iter_mut().zip(self.texts::<N>()?) {
            *count = text.parse().map_err(malformed)?;
        }
        Ok(counts)
    }
}
