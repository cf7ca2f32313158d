//! Typing into a job.

use longreach_protocol::ops::{JobInput, JobState, SendToJob, Signal};
use longreach_protocol::{Code, Error, Receiver, Result};

use super::{JobDirectory, Look, elsewhere};
use crate::dispatch::{Context, Handle, Stream};
use crate::run::block_on;
use crate::run::ends::Input;
use crate::run::line::Line;
use crate::run::orders::{Order, Progress};

impl Handle for SendToJob {
    fn handle(self, context: Context, mut stream: Stream<Self>) -> Result<u64> {
        let directory = JobDirectory::find(context.account, &self.name)?;
        block_on(async {
            let Look { facts, keeper, .. } = directory.look().await?;
            let keeper = match (&facts.state, keeper) {
                (JobState::Running, Some(keeper)) => keeper,
                (JobState::Elsewhere(_), _) => return Err(elsewhere()),
                (JobState::Orphaned, _) => {
                    return Err(closed("the job has lost its keeper, and with it its input"));
                }
                _ => return Err(has_ended()),
            };
            let mut keyboard =
                Keyboard { keeper, has_terminal: facts.has_terminal, has_sent: false };
            let result = tokio::select! {
                result = keyboard.pass_all(&mut stream.input) => result,
                () = context.cancellation.cancelled() => Err(Error::cancelled()),
            };
            result.map(|()| facts.output_bytes).map_err(|error| match keyboard.has_sent {
                true => error.after_changes(true).hint(
                    "some of it may have arrived; see in the job's log before you send it again",
                ),
                false => error,
            })
        })
    }
}

fn closed(message: &str) -> Error {
    Error::new(Code::InputClosed, message).hint("`ctl job status` says where it stands")
}

fn has_ended() -> Error {
    closed("the job is not running")
}

struct Keyboard {
    keeper: Line,
    has_terminal: bool,
    has_sent: bool,
}

impl Keyboard {
    async fn pass_all(&mut self, messages: &mut Receiver<JobInput>) -> Result<()> {
        loop {
            match messages.recv().await?.ok_or_else(Error::cancelled)? {
                JobInput::Done => return Ok(()),
                JobInput::Bytes(bytes) => self.write(&bytes).await?,
                JobInput::Signal(signal) => self.signal(signal).await?,
                JobInput::Resize(size) => drop(self.order(Order::Resize(size)).await?),
                JobInput::End => self.end().await?,
                JobInput::Key(key) if self.has_terminal => {
                    let application = self.order(Order::Look).await?.application_keys;
                    self.write(&key.bytes(application)).await?;
                }
                // What a terminal would have made of them.
                JobInput::Key(key) => match &*key.bytes(false) {
                    b"\r" => self.write(b"\n").await?,
                    b"\x03" => self.signal(Signal::Int).await?,
                    b"\x04" => self.end().await?,
                    bytes => self.write(bytes).await?,
                },
            }
        }
    }

    async fn order(&mut self, order: Order) -> Result<Progress> {
        self.keeper.ask(&order).await.ok_or_else(has_ended)
    }

    async fn signal(&mut self, signal: Signal) -> Result<()> {
        self.has_sent = true;
        self.order(Order::Signal(signal)).await.map(drop)
    }

    /// Taken anew each time. Holding a pipe would keep another client's end of file from arriving.
    async fn open(&mut self) -> Result<Input> {
        self.order(Order::Input).await?;
        let descriptor = self
            .keeper
            .take_descriptors()
            .pop()
            .ok_or_else(|| closed("the job's input has been closed"))?;
        Input::new(descriptor).map_err(|error| Error::io("open the job's input", error))
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let mut input = self.open().await?;
        self.has_sent = true;
        input.write(bytes).await.map_err(|_| closed("the job has closed its input"))
    }

    async fn end(&mut self) -> Result<()> {
        let mut input = self.open().await?;
        self.has_sent = true;
        match self.has_terminal {
            true => input.type_end().await.map_err(|_| has_ended()),
            false => self.order(Order::CloseInput).await.map(drop),
        }
    }
}
