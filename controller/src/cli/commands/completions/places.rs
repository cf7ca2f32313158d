//! The targets and paths that a word could become.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::cli::commands::place_or_here;
use crate::{Client, Kind, ListItem, Place, Result};

/// Each target's name, followed by `end`, in the form that `word` starts.
pub(super) fn targets(word: &[u8], end: &str, client: &Client) -> Vec<Vec<u8>> {
    let (start, end) = if word.starts_with(b"ssh://") { ("ssh://", "/") } else { ("", end) };
    let targets = client.targets().unwrap_or_default().into_iter();
    targets.map(|target| format!("{start}{}{end}", target.name).into_bytes()).collect()
}

/// The entries that `word` is the start of. A directory's has a slash.
pub(super) async fn entries(word: &[u8], client: &Client) -> Result<Vec<Vec<u8>>> {
    let last = |wanted| word.iter().rposition(|byte| *byte == wanted);
    let (directory, stem) = word.split_at(last(b'/').or(last(b':')).map_or(0, |end| end + 1));
    let directory = place_or_here(
        (!directory.is_empty()).then(|| OsStr::from_bytes(directory).into()).as_ref(),
    )?;
    if !may_contact(&directory, client).await? {
        return Ok(Vec::new());
    }
    let (mut listing, mut found) = (client.list(&directory, 1).await?, Vec::new());
    while let Some(item) = listing.next().await? {
        let ListItem::Entry(entry) = item else { continue };
        let name = entry.location.path().file_name().unwrap_or_default();
        let is_hidden = name.as_bytes().starts_with(b".") && stem.is_empty();
        let place = directory.join(name);
        if !is_hidden && place.to_os_string().as_bytes().starts_with(word) {
            found.push((place, entry.metadata.kind));
        }
    }
    // Only a word that is finished here needs to know where its link leads.
    if let [(place, kind @ Kind::Symlink)] = &mut found[..]
        && let Ok(mut inside) = client.list(&place.join(""), 1).await
        && inside.next().await.is_ok()
    {
        *kind = Kind::Directory;
    }
    let spell = |(place, kind): (Place, Kind)| {
        let mut word = place.to_os_string().into_vec();
        word.extend((kind == Kind::Directory).then_some(b'/'));
        word
    };
    Ok(found.into_iter().map(spell).collect())
}

/// `regex:a` has the form of a place too, and a tab must not look for a host of that name.
async fn may_contact(place: &Place, client: &Client) -> Result<bool> {
    let Some(name) = place.target() else { return Ok(true) };
    Ok(name.contains('@')
        || client.targets()?.iter().any(|target| target.name == name)
        || client.is_connected(place).await?)
}
