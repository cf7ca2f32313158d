//! What an agent's copy must not do unasked on the user's machine: send a secret, or overwrite a file.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use longreach_protocol::ops::{Concern, Removal};
use longreach_protocol::{Entry, Kind, Metadata};
use nix::fcntl::{AT_FDCWD, OFlag};

use super::inventory::fingerprint;
use crate::fs::{self, Anchor, Tree};

const SECRETS: &[&str] = &[
    "**/{.env*,*.env,.dev.vars}",
    "**/{id_rsa,id_dsa,id_ecdsa,id_ed25519}*",
    "**/*.{pem,key,p8,p12,pfx,ppk,jks,keystore,kdbx,tfstate,tfvars}",
    "**/{.netrc,.npmrc,.pypirc,.pgpass,.my.cnf,.htpasswd,.git-credentials,.vault-token,kubeconfig}",
    "**/{credentials,secrets}",
    "**/{credentials,secrets,service-account*}.{json,toml,yaml,yml}",
    "**/{.ssh,.gnupg,.aws,.azure,.kube,credentials,secrets}/**",
    "**/.docker/config.json",
];

const HARMLESS: &[&str] = &["**/*.{pub,example,sample,template}"];

const MAX_LISTED: usize = 50;

/// No private key is larger.
const MAX_KEY: u64 = 16 << 10;

fn glob_set(globs: &[&str]) -> GlobSet {
    let build = |glob: &&str| {
        GlobBuilder::new(glob)
            .case_insensitive(true)
            .literal_separator(true)
            .build()
            .expect("a glob")
    };
    GlobSet::new(globs.iter().map(build)).expect("a small set")
}

fn is_secret(real: &Path, metadata: &Metadata) -> bool {
    static GLOBS: LazyLock<[GlobSet; 2]> = LazyLock::new(|| [SECRETS, HARMLESS].map(glob_set));
    let [secrets, harmless] = &*GLOBS;
    (secrets.is_match(real) && !harmless.is_match(real))
        || (metadata.size <= MAX_KEY && starts_as_key(real))
}

fn starts_as_key(real: &Path) -> bool {
    let mut start = Vec::new();
    fs::open(AT_FDCWD, real, OFlag::O_RDONLY)
        .and_then(|file| file.take(64).read_to_end(&mut start))
        .ok();
    memchr::memmem::find(&start, b"PRIVATE KEY").is_some() && start.starts_with(b"-----BEGIN")
}

fn step(path: &Path, real: &Path, metadata: Metadata, concern: Concern) -> Removal {
    let entry = Entry { depth: 0, name: Default::default(), metadata, link: None };
    Removal {
        path: path.into(),
        kind: metadata.kind,
        entries: 1,
        bytes: metadata.size,
        concern: Some(concern),
        fingerprint: fingerprint(real, Some(concern), [&entry]),
    }
}

/// The files of a source that look like secrets.
pub(crate) fn secrets(anchor: &Anchor, tree: &Tree) -> Vec<Removal> {
    let root = anchor.real_path();
    let files =
        tree.entries().iter().enumerate().filter(|(_, entry)| entry.metadata.kind == Kind::File);
    let judge = |(index, entry): (usize, &Entry)| {
        let real = tree.path(&root, index);
        is_secret(&real, &entry.metadata)
            .then(|| step(&tree.path(&anchor.path, index), &real, entry.metadata, Concern::Secret))
    };
    files.filter_map(judge).collect()
}

/// The steps of overwriting `files`, which are at or below `root`. Many are one step.
pub(crate) fn overwrites(root: &Path, files: Vec<(PathBuf, Metadata)>) -> Vec<Removal> {
    let steps: Vec<_> = files
        .into_iter()
        .map(|(path, found)| step(&path, &path, found, Concern::LocalFile))
        .collect();
    if steps.len() <= MAX_LISTED {
        return steps;
    }
    let fingerprints: Vec<_> = steps.iter().map(|step| step.fingerprint).collect();
    vec![Removal {
        path: root.into(),
        kind: Kind::Directory,
        entries: steps.len() as u64 + 1,
        bytes: steps.iter().map(|step| step.bytes).sum(),
        concern: Some(Concern::LocalFile),
        fingerprint: blake3::hash(fingerprints.as_flattened()).into(),
    }]
}
