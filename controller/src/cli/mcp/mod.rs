//! `ctl mcp`: the commands as tools.

mod asking;
mod call;
mod memory;
mod reply;
mod schema;
mod tools;
mod transcript;

use std::rc::Rc;

use call::Session;
pub(super) use memory::{Memory, OUTPUT, SELECTION, Selection};
pub(super) use reply::discreet;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};
pub(super) use transcript::{BUDGET, MAX_IMAGE, Transcript};

use crate::{Client, Code, Error, Result};

const INSTRUCTIONS: &str = "\
These tools work on a remote Linux machine, not on the one you run on. A place is a path there, and \
a relative one starts at the workspace. If `targets` lists several, write ID:path. Hints use the \
command line's spelling: `ctl list` is the tool list, and --no-ignore is the argument no_ignore. \
Only the user can run `ctl approve`, `ctl connect` and `ctl targets add`.";

type Request = RequestContext<RoleServer>;
type Answer = Result<CallToolResponse, ErrorData>;

/// rmcp wants handlers that can move between threads, so this only passes calls on.
struct Server {
    tools: Vec<rmcp::model::Tool>,
    calls: mpsc::Sender<(CallToolRequestParams, Request, oneshot::Sender<Answer>)>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("longreach", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Request,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(&self, call: CallToolRequestParams, request: Request) -> Answer {
        let (answer, answered) = oneshot::channel();
        self.calls.send((call, request, answer)).await.ok();
        answered
            .await
            .unwrap_or_else(|_| Err(ErrorData::internal_error("the call was given up", None)))
    }
}

/// Serves until stdin ends.
pub(super) async fn serve(client: Client) -> Result<()> {
    let (session, (calls, mut arrivals)) = (Rc::new(Session::new(client)), mpsc::channel(64));
    let server = Server { tools: session.tools(), calls };
    let work = LocalSet::new();
    work.spawn_local(async move {
        while let Some((call, request, answer)) = arrivals.recv().await {
            let session = session.clone();
            // Dropping a call cancels its work on the target.
            spawn_local(async move {
                let result = request.ct.run_until_cancelled(session.answer(call, &request)).await;
                result.and_then(|result| answer.send(result).ok());
            });
        }
    });
    let failed = |error: &dyn std::fmt::Display| {
        Error::new(Code::Protocol, format!("the MCP session has failed: {error}"))
            .with_hint("this command is for an agent's MCP client to start")
    };
    work.run_until(async {
        match server.serve(rmcp::transport::io::stdio_pipes()).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|error| failed(&error)),
            // A client may leave after no more than `server/discover`.
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(failed(&error)),
        }
    })
    .await
}
