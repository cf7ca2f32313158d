//! Builds the static helpers that the controller carries, from the very source that it links.

mod toolchain;
mod workspace;

use std::env;
use std::error::Error;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use libdeflater::{CompressionLvl, Compressor};
use toolchain::Toolchain;
use workspace::Workspace;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() {
    if let Err(error) = run() {
        println!("cargo::error=cannot build the helper: {error}");
    }
}

fn run() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut table = String::from("&[");
    if only_checking() {
        // A file that never exists, so that no later build can take over this empty table.
        println!("cargo::rerun-if-changed={}", out.join("never").display());
    } else {
        let workspace = Workspace::prepare(&out)?;
        for toolchain in Toolchain::choose()? {
            table += &embed(&toolchain, &workspace.build(&toolchain)?, &out)?;
        }
    }
    Ok(std::fs::write(out.join("helpers.rs"), table + "]")?)
}

/// Whether Cargo will link nothing. It does not tell build scripts, so this reads its arguments.
/// In any doubt the helper is built.
fn only_checking() -> bool {
    let arguments = std::fs::read(format!("/proc/{}/cmdline", std::os::unix::process::parent_id()));
    let arguments = arguments.unwrap_or_default();
    let mut words = arguments.split(|byte| *byte == 0).skip(1);
    let subcommand = words.find(|word| !word.starts_with(b"-") && !word.starts_with(b"+"));
    env::var_os("DOCS_RS").is_some() || matches!(subcommand, Some(b"check" | b"c" | b"doc" | b"d"))
}

/// Compresses a helper into `out`, and returns its row of the table.
fn embed(toolchain: &Toolchain, binary: &Path, out: &Path) -> Result<String> {
    let content = std::fs::read(binary)?;
    let is_release = env::var("PROFILE")? == "release";
    let store = |extension, packed: &[u8]| {
        let file = out.join(format!("{}.{extension}", toolchain.triple()));
        std::fs::write(&file, packed).map(|()| file)
    };
    // gzip is what a bare target can unpack. zstd is smaller, and takes a third of the time.
    let mut compressor = Compressor::new(if is_release {
        CompressionLvl::best()
    } else {
        CompressionLvl::default()
    });
    let mut gzip = vec![0; compressor.gzip_compress_bound(content.len())];
    let length = compressor.gzip_compress(&content, &mut gzip)?;
    let gzip = store("gz", &gzip[..length])?;
    let zstd = store("zst", &zstd::bulk::compress(&content, if is_release { 19 } else { 1 })?)?;

    let mut row = String::new();
    write!(
        row,
        "EmbeddedHelper {{ cpu: {:?}, libc: {:?}, hash: {:?}, size: {}, \
         gzip: include_bytes!({gzip:?}), zstd: include_bytes!({zstd:?}) }},",
        toolchain.cpu,
        toolchain.libc(),
        &blake3::hash(&content).to_hex()[..32],
        content.len(),
    )?;
    Ok(row)
}
