//! `stat`, `read`, `list` and `mkdir`.

use std::path::PathBuf;

use longreach_protocol::ops::{self, ListOutput, ReadOutput};
use longreach_protocol::{self as protocol, ByteString, Entry};

use crate::client::retrying;
use crate::feed::Feed;
use crate::rules::{Act, Operation};
use crate::site::Site;
use crate::{Client, Error, Kind, Location, Metadata, Place, ReadOptions, Result, Version};

/// A name in a directory. A link is described itself, not what it points to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DirEntry {
    /// Where it is.
    pub location: Location,
    /// Its kind, size, mode, owner and times.
    pub metadata: Metadata,
    /// What a symlink holds.
    pub link: Option<PathBuf>,
}

impl DirEntry {
    fn new(location: Location, metadata: Metadata, link: Option<ByteString>) -> Self {
        Self { location, metadata, link: link.map(|link| link.as_path().to_owned()) }
    }
}

/// The answer of [`Client::stat`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stat {
    /// What is at the place.
    pub entry: DirEntry,
    /// Changes whenever the content does. Up to 32 MiB it depends on nothing else.
    pub version: Version,
}

/// Part or all of a file, as it arrives. From [`Client::open`].
pub struct FileReader {
    feed: Feed<ops::Read>,
    version: Option<Version>,
    lines: Option<u64>,
}

impl FileReader {
    /// The file.
    pub fn location(&self) -> &Location {
        &self.feed.sites[0].location
    }

    /// The whole file's version, if [`ReadOptions::version`] asked for it.
    pub fn version(&self) -> Option<Version> {
        self.version
    }

    /// How many lines the whole file has, if its version was asked for and it has at most 32 MiB.
    pub fn lines(&self) -> Option<u64> {
        self.lines
    }

    /// The next bytes, or `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        match self.feed.next().await? {
            Some(ReadOutput::Bytes(bytes)) => Ok(Some(bytes.into_vec())),
            Some(ReadOutput::Version(..)) => {
                Err(self.feed.error(protocol::Error::protocol("a second version")))
            }
            None => Ok(None),
        }
    }
}

/// What a [`Listing`] yields.
#[derive(Clone, Debug)]
pub enum ListItem {
    /// Something that is there.
    Entry(DirEntry),
    /// Something below the listed directory that could not be read.
    Unreadable(Error),
}

/// A directory's entries, sorted by name, each directory followed by its own. From [`Client::list`].
pub struct Listing {
    feed: Feed<ops::List>,
    entries: std::vec::IntoIter<Entry>,
    /// The path of the latest entry below the root, and its depth.
    latest: (PathBuf, u16),
}

impl Listing {
    /// The next item, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<ListItem>> {
        loop {
            let Some(Entry { depth, name, metadata, link }) = self.entries.next() else {
                match self.feed.next().await? {
                    Some(ListOutput::Entries(entries)) => self.entries = entries.into_iter(),
                    Some(ListOutput::Unreadable(cause)) => {
                        return Ok(Some(ListItem::Unreadable(self.feed.error(cause))));
                    }
                    None => return Ok(None),
                }
                continue;
            };
            let (relative, latest_depth) = &mut self.latest;
            if depth > 0 {
                if depth - 1 > *latest_depth || depth > Entry::MAX_DEPTH || !name.is_file_name() {
                    return Err(self.feed.error(protocol::Error::protocol("a name out of place")));
                }
                for _ in depth..=*latest_depth {
                    relative.pop();
                }
                relative.push(name.as_path());
                *latest_depth = depth;
            } else if metadata.kind == Kind::Directory {
                continue;
            }
            let location = self.feed.sites[0].location.join(relative);
            return Ok(Some(ListItem::Entry(DirEntry::new(location, metadata, link))));
        }
    }
}

impl Client {
    /// Describes what is at `place`, without following a final link.
    ///
    /// ```
    /// # use longreach::{Client, Kind, Place};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> longreach::Result<()> {
    /// let stat = Client::new().stat(&"/usr".parse()?).await?;
    /// assert_eq!(stat.entry.metadata.kind, Kind::Directory);
    /// # Ok(()) }
    /// ```
    pub async fn stat(&self, place: &Place) -> Result<Stat> {
        retrying(|| async {
            let site = self.locate(place).await?;
            let reply = site
                .call(ops::Stat { path: site.path.clone() })
                .await
                .map_err(|cause| site.error(cause))?;
            Ok(Stat {
                entry: DirEntry::new(site.location, reply.metadata, reply.link),
                version: reply.version,
            })
        })
        .await
    }

    /// All the bytes of a regular file of up to 256 MiB. For a larger one, [`Client::open`] streams them.
    pub async fn read(&self, place: &Place) -> Result<Vec<u8>> {
        Ok(retrying(|| self.read_range(place, ReadOptions::default())).await?.1)
    }

    pub(crate) async fn read_range(
        &self,
        place: &Place,
        options: ReadOptions,
    ) -> Result<(Location, Vec<u8>)> {
        let mut reader = self.open_once(place, options).await?;
        let mut content = reader.chunk().await?.unwrap_or_default();
        while let Some(chunk) = reader.chunk().await? {
            content.extend(chunk);
            reader.feed.check(0).map_err(|error| {
                error.with_hint("`open` reads a file of any size, piece by piece")
            })?;
        }
        Ok((reader.location().clone(), content))
    }

    /// Starts to read a range of a regular file of any size.
    ///
    /// ```
    /// # use longreach::{Client, Place, ReadOptions};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let file = tempfile::NamedTempFile::new()?;
    /// # std::fs::write(&file, "one\ntwo\nthree\n")?;
    /// # let log = Place::local(&file);
    /// let last_two_lines = ReadOptions { offset: Some(-2), ..Default::default() };
    /// let mut reader = Client::new().open(&log, last_two_lines).await?;
    /// assert_eq!(reader.chunk().await?.as_deref(), Some(&b"two\nthree\n"[..]));
    /// # Ok(()) }
    /// ```
    pub async fn open(&self, place: &Place, options: ReadOptions) -> Result<FileReader> {
        retrying(|| self.open_once(place, options)).await
    }

    async fn open_once(&self, place: &Place, options: ReadOptions) -> Result<FileReader> {
        let site = self.locate_for_reading(place, options.unit).await?;
        let read = ops::Read { path: site.path.clone(), options };
        let mut feed = Feed::open(vec![site], read).await?;
        if !options.version {
            return Ok(FileReader { feed, version: None, lines: None });
        }
        match feed.next().await? {
            Some(ReadOutput::Version(version, lines)) => {
                Ok(FileReader { feed, version: Some(version), lines })
            }
            _ => Err(feed.error(protocol::Error::protocol("no version"))),
        }
    }

    /// Lists a directory to `depth` levels, of which its own entries are the first. Anything else
    /// lists as itself.
    ///
    /// ```
    /// # use longreach::{Client, ListItem, Place};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let scratch = tempfile::tempdir()?;
    /// # let (client, project) = (Client::new(), Place::local(&scratch));
    /// client.create_dir_all(&project.join("src/bin")).await?;
    /// let (mut listing, mut names) = (client.list(&project, 2).await?, Vec::new());
    /// while let Some(ListItem::Entry(entry)) = listing.next().await? {
    ///     names.extend(entry.location.path().file_name().map(ToOwned::to_owned));
    /// }
    /// assert_eq!(names, ["src", "bin"]);
    /// # Ok(()) }
    /// ```
    pub async fn list(&self, place: &Place, depth: u16) -> Result<Listing> {
        let feed = retrying(|| async {
            let site = self.locate(place).await?;
            let list = ops::List { path: site.path.clone(), depth };
            Feed::open(vec![site], list).await
        });
        Ok(Listing {
            feed: feed.await?,
            entries: Vec::new().into_iter(),
            latest: (PathBuf::new(), 0),
        })
    }

    /// Creates a directory and its missing parents. Returns where it is, and whether it was missing.
    pub async fn create_dir_all(&self, place: &Place) -> Result<(Location, bool)> {
        let create = |site: Site| async move {
            let (workspace, path) = (site.workspace.as_path().into(), site.location.path().into());
            let created =
                self.call_and_settle(&site, ops::CreateDirectory { workspace, path }).await;
            Ok((site.location.clone(), created.map_err(|cause| site.error(cause))?))
        };
        self.govern(Act::new(Operation::Mkdir, [self.locate(place).await?]), create).await
    }
}
