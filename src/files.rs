//! Writing a file so that readers see the old one or the whole new one, and where cached files go.

use std::env;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::error::{Error, InFile, Result};

/// Runs `write` on a temporary file beside `path`, and renames it into place only if all went well.
pub fn write_atomically<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    // Renaming over a link or a device such as /dev/stdout would replace it rather than write to it.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return write_buffered(&File::create(path).in_file(path)?, write).in_file(path);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let temporary =
        tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(folder, |name| File::create_new(name)).in_file(path)?;
    if let Ok(existing) = target.metadata() {
        temporary.as_file().set_permissions(existing.permissions()).in_file(path)?;
    }
    let value = write_buffered(temporary.as_file(), write).in_file(path)?;
    temporary.as_file().sync_all().in_file(path)?;
    temporary.persist(&target).map_err(|failure| failure.error).in_file(path)?;
    Ok(value)
}

/// Like [`write_atomically`], through gzip if the name ends in `.gz`.
pub fn write_compressed_by_name(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        return write_atomically(path, write);
    }
    write_atomically(path, |out| {
        let mut compressed = BufWriter::new(GzEncoder::new(out, Compression::default()));
        write(&mut compressed)?;
        compressed.into_inner().map_err(|failure| failure.into_error())?.finish()?;
        Ok(())
    })
}

/// Runs `fill` on a temporary folder beside `path`, and renames it into place only if all went well.
pub fn write_folder_atomically(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if path.exists() && !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::new("this already exists, and is not an empty folder").help("name a new folder"))
            .in_file(path);
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).in_file(path)?;
    let beside = target.parent().unwrap_or(&target);
    let temporary = tempfile::Builder::new().prefix(PARTIAL_PREFIX).tempdir_in(beside).in_file(path)?;
    fill(temporary.path()).in_file(path)?;
    // Not every system renames over an empty folder.
    if target.exists() {
        fs::remove_dir(&target).in_file(path)?;
    }
    fs::rename(temporary.path(), &target).in_file(path)
}

/// How the name of a file still being written starts. A killed process may leave one behind.
pub const PARTIAL_PREFIX: &str = ".spanwise-partial-";

fn write_buffered<T>(file: &File, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut writer = BufWriter::new(file);
    let value = write(&mut writer)?;
    writer.flush()?;
    Ok(value)
}

/// The folder for files that can be made or fetched again. It may not exist yet.
pub fn cache_folder() -> Result<PathBuf> {
    let platform = || match env::consts::OS {
        "windows" => path_variable("LOCALAPPDATA"),
        "macos" => Some(env::home_dir()?.join("Library/Caches")),
        _ => path_variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache"))),
    };
    path_variable("SPANWISE_CACHE")
        .or_else(|| Some(platform()?.join("spanwise")))
        .ok_or_else(|| Error::new("there is no home folder to keep a cache in").help("set SPANWISE_CACHE to a folder"))
}

/// The path in an environment variable, unless it is unset or empty.
pub fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
