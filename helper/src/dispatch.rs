//! Gives each request to its handler, on a thread of its own.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use longreach_protocol::{
    Cancellation, Exchange, Fence, Frame, FrameSink, Hello, Operation, Receiver, Request, Result,
    Sender, Server, Session, for_all_operations,
};
use parking_lot::Mutex;

use crate::account::{Account, FindProgram};
use crate::policy::Bounds;
use crate::receipt::{Line, Receipt};
use crate::transfer::Digests;

/// What every handler may consult.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) account: &'a Account,
    pub(crate) bounds: &'a Bounds,
    pub(crate) cancellation: &'a Cancellation,
    pub(crate) receipt: Receipt<'a>,
    pub(crate) digests: &'a Digests,
}

/// An operation's own messages.
pub(crate) struct Stream<O: Operation> {
    pub(crate) input: Receiver<O::Input>,
    pub(crate) output: Mutex<Sender<O::Output>>,
}

/// Carries out an operation. It may block.
pub(crate) trait Handle: Operation + Sized {
    /// Whether it notes witnesses of all its changes before it makes the first.
    const IS_WITNESSED: bool = false;

    fn handle(self, context: Context, stream: Stream<Self>) -> Result<Self::Reply>;
}

/// Serves one connection.
pub struct Helper {
    server: Arc<Server>,
    account: Arc<Account>,
}

impl Helper {
    /// A helper that answers into `sink`, and was started from the file `executable`.
    pub fn new(sink: Arc<dyn FrameSink>, executable: PathBuf) -> Self {
        Self {
            server: Server::new(sink, false),
            account: Arc::new(Account::current(executable, None)),
        }
    }

    /// A session with a helper in this process, which acts on this machine. To run a command, it
    /// needs the binary that `find_program` gives.
    pub fn in_process(find_program: FindProgram) -> (Arc<Session>, Hello) {
        let account = Arc::new(Account::current(PathBuf::new(), Some(find_program)));
        let hello = hello(&account);
        let session = Arc::new_cyclic(|session| {
            let server = Server::new(Arc::new(ToSession(session.clone())), true);
            Session::new(Arc::new(ToHelper(Self { server, account })), true)
        });
        (session, hello)
    }

    pub fn hello(&self) -> Hello {
        hello(&self.account)
    }

    /// Takes a frame from the controller. After an error, the connection must be ended.
    pub fn deliver(&self, frame: Frame) -> Result<()> {
        if let Some((request, fence, exchange)) = self.server.deliver(frame)? {
            let account = self.account.clone();
            // If there is no thread to be had, dropping the exchange answers with an error.
            crate::workers::run(move || dispatch(request, &fence, exchange, &account));
        }
        Ok(())
    }

    /// Removes what has expired: other builds beside this one, and the records that `undo` uses.
    pub fn prune(&self) {
        let account = self.account.clone();
        let prune = move || {
            crate::cache::prune(&account.executable);
            crate::change::History::new(&account).prune();
        };
        // Nothing waits for it, and the next start tries again.
        std::thread::Builder::new().spawn(prune).ok();
    }

    pub fn cancel_all(&self) {
        self.server.cancel_all();
    }

    /// Whether an operation that can change something is running.
    pub fn is_changing(&self) -> bool {
        self.server.is_changing()
    }

    pub fn is_idle(&self) -> bool {
        self.server.is_idle()
    }
}

fn hello(account: &Account) -> Hello {
    Hello {
        home: account.home.as_path().into(),
        executable: account.executable.as_path().into(),
        pid: std::process::id(),
        receipts: account.book.as_ref().map(|book| book.name.clone()),
    }
}

fn answer<O: Handle>(operation: O, bounds: Result<Bounds>, exchange: Exchange, account: &Account) {
    let book = account.book.as_ref().filter(|_| O::EFFECT.is_some() && operation.mutates());
    let receipt = Receipt::new(book, exchange.ticket);
    exchange.answer(operation, |operation, input, output, cancellation| {
        let bounds = &bounds?;
        if !O::IS_WITNESSED {
            receipt.note(|| Line::Unwitnessed);
        }
        let stream = Stream { input, output: Mutex::new(output) };
        let context = Context {
            account,
            bounds,
            cancellation: &cancellation,
            receipt,
            digests: &account.digests,
        };
        let reply = operation.handle(context, stream);
        if let Some(effect_of) = O::EFFECT {
            receipt.end(|| reply.as_ref().map(effect_of).map_err(Clone::clone));
        }
        reply
    });
}

macro_rules! define_dispatch {
    ($($operation:ident),*) => {
        fn dispatch(request: Request, fence: &Fence, exchange: Exchange, account: &Account) {
            let bounds = Bounds::admit(&request, fence, account);
            match request {
                $(Request::$operation(operation) => answer(*operation, bounds, exchange, account)),*
            }
        }
    };
}

for_all_operations!(define_dispatch);

struct ToHelper(Helper);

impl FrameSink for ToHelper {
    fn send(&self, frame: Frame) {
        self.0.deliver(frame).expect("both ends are this build");
    }
}

struct ToSession(Weak<Session>);

impl FrameSink for ToSession {
    fn send(&self, frame: Frame) {
        if let Some(session) = self.0.upgrade() {
            session.deliver(frame).expect("both ends are this build");
        }
    }
}
