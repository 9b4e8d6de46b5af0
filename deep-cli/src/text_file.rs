//! Text as editors and shells save it.

use std::io::{self, ErrorKind, Read};

/// All of `source`, which is UTF-8, or UTF-16 with a byte order mark as Windows PowerShell writes it. The limit is
/// for a source that never ends, such as a link to a device.
pub(crate) fn read(source: impl Read, max_mib: u64) -> io::Result<String> {
    let (mut bytes, max_bytes) = (Vec::new(), max_mib << 20);
    if source.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {max_mib} MiB")));
    }
    decode(&bytes)
}

pub(crate) fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(io::Error::new(ErrorKind::InvalidData, "it is in an unknown encoding; save it as UTF-8"));
    }
    Ok(text.into_owned())
}
