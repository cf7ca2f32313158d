//! The targets, paths and jobs that a word could become.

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
    let Some((directory, stem)) = split(word, client).await? else { return Ok(Vec::new()) };
    if stem == b".." || word.ends_with(b":~") {
        return Ok(vec![[word, b"/"].concat()]);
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

/// The jobs on the target that `word` starts with.
pub(super) async fn jobs(word: &[u8], client: &Client) -> Result<Vec<Vec<u8>>> {
    let Some((machine, _)) = split(word, client).await? else { return Ok(Vec::new()) };
    let jobs = client.jobs(&machine).await?.into_iter().flatten();
    Ok(jobs.map(|job| machine.join(job.id.name()).to_os_string().into_vec()).collect())
}

/// The finished part of `word`, and the name that follows it. `None` if that is no target to contact.
async fn split<'a>(word: &'a [u8], client: &Client) -> Result<Option<(Place, &'a [u8])>> {
    let last = |wanted| word.iter().rposition(|byte| *byte == wanted);
    let (start, stem) = word.split_at(last(b'/').or(last(b':')).map_or(0, |end| end + 1));
    let place =
        place_or_here((!start.is_empty()).then(|| OsStr::from_bytes(start).into()).as_ref())?;
    // `regex:a` has the form of a place too, and a tab must not look for a host of that name.
    let is_meant = match place.target() {
        Some(name) if !name.contains('@') => {
            client.targets()?.iter().any(|target| target.name == name)
                || client.is_connected(&place).await?
        }
        _ => true,
    };
    Ok(is_meant.then_some((place, stem)))
}
