//! Records kept in a nameless temporary file, so that memory stays small and nothing can edit them.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

pub struct SpoolWriter {
    file: BufWriter<File>,
    records: u64,
}

impl SpoolWriter {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile()?), records: 0 })
    }

    pub fn push(&mut self, fields: &[impl AsRef<str>]) -> io::Result<()> {
        self.push_length(fields.len())?;
        for field in fields.iter().map(AsRef::as_ref) {
            self.push_length(field.len())?;
            self.file.write_all(field.as_bytes())?;
        }
        self.records += 1;
        Ok(())
    }

    fn push_length(&mut self, length: usize) -> io::Result<()> {
        self.file.write_all(&u32::try_from(length).map_err(io::Error::other)?.to_le_bytes())
    }

    pub fn finish(self) -> io::Result<Spool> {
        Ok(Spool { file: Arc::new(self.file.into_inner()?), records: self.records })
    }
}

#[derive(Debug)]
pub struct Spool {
    file: Arc<File>,
    pub records: u64,
}

impl Spool {
    /// Every record from the first. Readers do not disturb one another.
    pub fn read(&self) -> impl Iterator<Item = io::Result<Vec<String>>> + Send + use<> {
        let mut input = BufReader::new(Reader { file: self.file.clone(), offset: 0 });
        (0..self.records).map(move |_| (0..length(&mut input)?).map(|_| field(&mut input)).collect())
    }
}

fn length(input: &mut impl Read) -> io::Result<usize> {
    let mut bytes = [0; 4];
    input.read_exact(&mut bytes)?;
    Ok(u32::from_le_bytes(bytes) as usize)
}

fn field(input: &mut impl Read) -> io::Result<String> {
    let mut bytes = vec![0; length(input)?];
    input.read_exact(&mut bytes)?;
    String::from_utf8(bytes).map_err(io::Error::other)
}

struct Reader {
    file: Arc<File>,
    offset: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
