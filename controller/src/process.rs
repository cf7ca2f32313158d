//! Process discovery.

use std::ffi::OsString;
use std::path::PathBuf;

use longreach_protocol::ops::{ProcessFacts, ProcessFilter, Processes};

use crate::client::retrying;
use crate::feed::Feed;
use crate::{Client, Error, Place, Result, Timestamp};

/// A running process. Knowing of it grants no control over it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Process {
    /// The target that it runs on, or `None` for this machine.
    pub target: Option<String>,
    /// Its PID, which another process may get once it has ended.
    pub pid: u32,
    /// The boot id and its start in clock ticks, which no later process with its PID shares.
    pub identity: String,
    /// Its parent's PID.
    pub parent: u32,
    /// Its effective user.
    pub uid: u32,
    /// That user's name, if `/etc/passwd` has it.
    pub user: Option<String>,
    /// The kernel's short name for it.
    pub name: String,
    /// Its command line. Empty for a kernel thread or a zombie.
    pub arguments: Vec<OsString>,
    /// Its program, if the account may see that.
    pub executable: Option<PathBuf>,
    /// Its working directory, if the account may see that.
    pub directory: Option<PathBuf>,
    /// The letter that `ps` shows, such as `R`, `S` or `Z`.
    pub state: char,
    /// When it started.
    pub started: Timestamp,
    /// The memory that it occupies.
    pub resident_bytes: u64,
}

impl Client {
    /// The processes on the machine of `place` whose PID is `text` or whose command line holds it,
    /// with smart case. Empty text finds all.
    pub async fn processes(&self, place: &Place, text: &str) -> Result<Vec<Process>> {
        self.find_processes(place, ProcessFilter::Text(text.into())).await
    }

    /// One process on the machine of `place`. With an `identity`, a reused PID fails as `stale`.
    ///
    /// ```
    /// # use longreach::{Client, Code};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> longreach::Result<()> {
    /// let (client, here, pid) = (Client::new(), ".".parse()?, std::process::id());
    /// let process = client.process(&here, pid, None).await?;
    /// assert_eq!(client.process(&here, pid, Some(&process.identity)).await?.pid, pid);
    /// assert_eq!(client.process(&here, pid, Some("another")).await.unwrap_err().code(), Code::Stale);
    /// # Ok(()) }
    /// ```
    pub async fn process(
        &self,
        place: &Place,
        pid: u32,
        identity: Option<&str>,
    ) -> Result<Process> {
        let found = self
            .find_processes(place, ProcessFilter::Exact { pid, identity: identity.map(Into::into) })
            .await?;
        found
            .into_iter()
            .next()
            .ok_or_else(|| Error::from(longreach_protocol::Error::protocol("no process")))
    }

    async fn find_processes(&self, place: &Place, filter: ProcessFilter) -> Result<Vec<Process>> {
        retrying(|| async {
            let site = self.locate(place).await?;
            let (target, mut found) = (site.location.target().map(str::to_owned), Vec::new());
            let mut feed = Feed::open(vec![site], Processes { filter: filter.clone() }).await?;
            while let Some(batch) = feed.gather(found.len()).await? {
                found.extend(batch.into_iter().map(|facts| describe(facts, target.clone())));
            }
            Ok(found)
        })
        .await
    }
}

fn describe(facts: ProcessFacts, target: Option<String>) -> Process {
    let ProcessFacts {
        pid, identity, parent, uid, user, name, state, started, resident_bytes, ..
    } = facts;
    let path = |bytes: longreach_protocol::ByteString| bytes.as_path().to_owned();
    let arguments = facts.arguments.into_iter().map(|argument| path(argument).into()).collect();
    let (executable, directory) = (facts.executable.map(path), facts.directory.map(path));
    Process {
        target,
        pid,
        identity,
        parent,
        uid,
        user,
        name,
        arguments,
        executable,
        directory,
        state,
        started,
        resident_bytes,
    }
}
