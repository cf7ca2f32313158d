use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use longreach_helper::Helper;
use parking_lot::Mutex;

use super::Connection;
use crate::{Error, Result};

/// A client's connections: one to this machine, and one for each route.
#[derive(Default)]
pub(crate) struct Pool {
    local: OnceLock<Arc<Connection>>,
    open: Mutex<HashMap<String, Arc<Connection>>>,
    attempts: Mutex<HashMap<String, Arc<Attempt>>>,
}

/// Held while connecting. It keeps the latest failure and its time.
type Attempt = tokio::sync::Mutex<Option<(Instant, Error)>>;

impl Pool {
    pub(crate) fn local(&self) -> Arc<Connection> {
        let start = || {
            let (session, hello) = Helper::in_process(super::helpers::local_program);
            Arc::new(Connection { session, hello })
        };
        self.local.get_or_init(start).clone()
    }

    fn live(&self, key: &str) -> Option<Arc<Connection>> {
        self.open.lock().get(key).filter(|connection| !connection.has_ended()).cloned()
    }

    /// The connection for `key`, which `open` makes if there is none.
    pub(super) async fn get(
        &self,
        key: String,
        open: impl Future<Output = Result<Connection>>,
    ) -> Result<Arc<Connection>> {
        let (asked, attempt) =
            (Instant::now(), self.attempts.lock().entry(key.clone()).or_default().clone());
        let mut failure = attempt.lock().await;
        if let Some(connection) = self.live(&key) {
            return Ok(connection);
        }
        // Callers that waited for an attempt share its failure. Each trying again could get the
        // account locked.
        if let Some((_, error)) = failure.as_ref().filter(|(when, _)| *when >= asked) {
            return Err(error.clone());
        }
        // Boxed, so that its size is not that of every call's future.
        let connection = Box::pin(open)
            .await
            .inspect_err(|error| *failure = Some((Instant::now(), error.clone())))?;
        Ok(self.open.lock().entry(key).insert_entry(Arc::new(connection)).get().clone())
    }

    pub(super) fn is_open(&self, key: &str) -> bool {
        self.live(key).is_some()
    }

    pub(super) fn close(&self, key: &str) -> bool {
        let was_open = self.is_open(key);
        if let Some(connection) = self.open.lock().remove(key) {
            connection.session.cancel_all();
        }
        was_open
    }

    pub(crate) fn cancel_all(&self) {
        let all: Vec<_> = self.open.lock().values().chain(self.local.get()).cloned().collect();
        all.iter().for_each(|connection| connection.session.cancel_all());
    }
}
