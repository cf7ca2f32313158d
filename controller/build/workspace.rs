//! A workspace of its own for the helper, so that building it writes nothing beside its source,
//! whether that is in a checkout or in Cargo's registry.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::Result;
use crate::toolchain::Toolchain;

/// Where the helper's time goes. All else is built for size, since it is uploaded.
const HOT: [&str; 9] = [
    "blake3",
    "fastcdc",
    "ignore",
    "libz-sys",
    "memchr",
    "regex-automata",
    "sha1",
    "twox-hash",
    "zstd-sys",
];

/// What a debug build leaves unoptimised, since that would cost more time than it saves.
const COLD: [&str; 8] =
    ["encoding_rs", "git2", "libgit2-sys", "nix", "procfs", "procfs-core", "rustix", "vt100"];

pub struct Workspace {
    root: PathBuf,
}

impl Workspace {
    pub fn prepare(out: &Path) -> Result<Self> {
        let helper = PathBuf::from(env::var("DEP_LONGREACH_HELPER_SOURCE")?);
        let protocol = PathBuf::from(env::var("DEP_LONGREACH_HELPER_PROTOCOL_SOURCE")?);
        let lock = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?)
            .ancestors()
            .take(2)
            .map(|path| path.join("Cargo.lock"))
            .find(|lock| lock.exists());
        let sources = [&helper, &protocol]
            .into_iter()
            .flat_map(|root| [root.join("src"), root.join("Cargo.toml")]);
        for input in sources.chain(lock.clone()) {
            println!("cargo::rerun-if-changed={}", input.display());
        }

        // Beside the build scripts' own directories, which change with every set of features.
        let root = out.ancestors().nth(2).ok_or("OUT_DIR is too short")?.join("longreach-helpers");
        fs::create_dir_all(&root)?;
        fs::write(
            root.join("Cargo.toml"),
            manifest(&helper, &protocol, env::var("PROFILE")? == "release"),
        )?;
        fs::write(root.join("empty.rs"), "")?;
        if let Some(lock) = lock {
            fs::write(root.join("Cargo.lock"), fs::read(lock)?)?;
        }
        Ok(Self { root })
    }

    /// Builds the helper if anything has changed, and returns its file.
    pub fn build(&self, toolchain: &Toolchain) -> Result<PathBuf> {
        let status = toolchain
            .command()?
            .args(["--release", "--package", "longreach-helper", "--bin", "longreach-helper"])
            .args(["--target-dir", "target"])
            .current_dir(&self.root)
            .stdout(std::io::stderr())
            .status()?;
        if !status.success() {
            return Err(format!("Cargo failed for {}", toolchain.triple()).into());
        }
        Ok(self.root.join("target").join(toolchain.triple()).join("release/longreach-helper"))
    }
}

fn manifest(helper: &Path, protocol: &Path, release: bool) -> String {
    // A packaged helper names the protocol by its version, which may not be published yet.
    let patch = match helper.join("Cargo.toml.orig").exists() {
        true => format!("longreach-protocol = {{ path = {protocol:?} }}"),
        false => String::new(),
    };
    let effort = match release {
        true => {
            let hot = HOT.map(|name| format!("package.{name}.opt-level = 3\n")).concat();
            format!("lto = true\ncodegen-units = 1\nopt-level = \"s\"\n{hot}")
        }
        false => {
            let cold = COLD.map(|name| format!("package.{name}.opt-level = 0\n")).concat();
            let checks = "debug-assertions = true\noverflow-checks = true";
            format!("lto = \"off\"\nopt-level = 1\nincremental = true\n{checks}\n{cold}")
        }
    };
    format!(
        r#"[package]
name = "longreach-helper-build"
edition = "2024"
rust-version = "{rust_version}"

[lib]
path = "empty.rs"

[workspace]

[dependencies]
longreach-helper = {{ path = {helper:?} }}

[patch.crates-io]
{patch}

[profile.release]
strip = true
{effort}
"#,
        rust_version = env!("CARGO_PKG_RUST_VERSION"),
    )
}
