//! Reading a list that a person has saved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use bergflow::Error;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The lines of the file given for `flag`, or of stdin for `-`: trimmed, and without blank ones.
pub fn read(flag: &str, path: &Path) -> Result<Vec<String>, Error> {
    let refuse = |cause: String| Error::config(format!("{flag} {}: {cause}", path.display()));
    let bytes: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).map_err(|cause| refuse(cause.to_string()))?),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut lines = Vec::new();
    for (number, line) in (1..).zip(BufReader::new(text).lines()) {
        let line = line.map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidData => {
                refuse(format!("line {number} is not UTF-8; save the file as UTF-8"))
            }
            _ => refuse(cause.to_string()),
        })?;
        // Old Macs end lines with a carriage return alone.
        lines.extend(
            line.split('\r').map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned),
        );
    }
    Ok(lines)
}
