//! What an example takes from its surroundings.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

/// The words on the command line, or `default` if there are none.
pub fn prompt_or(default: &str) -> String {
    let words: Vec<_> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    if words.is_empty() { default.to_owned() } else { words.join(" ") }
}

/// Makes the folder `out/NAME`, and in it those of the sample files, given as path and text, that it lacks.
pub fn folder_with(name: &str, samples: &[(&str, &str)]) -> Result<PathBuf> {
    let folder = Path::new("out").join(name);
    let make = || {
        fs::create_dir_all(&folder)?;
        samples.iter().map(|(path, text)| (folder.join(path), text)).try_for_each(|(file, text)| {
            fs::create_dir_all(file.parent().unwrap_or(&folder))?;
            if file.exists() { Ok(()) } else { fs::write(file, text) }
        })
    };
    make().with_context(|| {
        format!("cannot set up {}; run this in a folder that you can write", folder.display())
    })?;
    Ok(folder)
}
