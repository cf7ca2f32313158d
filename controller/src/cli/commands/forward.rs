use std::ffi::OsString;

use serde_json::json;

use super::{Context, Outcome, machine};
use crate::Error;

/// Carry a port on this machine's loopback to a port on the target, until interrupted
///
/// The local port has the same number unless it is named, and 0 takes any that is free. Its
/// address is printed once it listens.
#[derive(clap::Args)]
#[command(
    override_usage = "ctl forward [OPTIONS] [TARGET] <[LOCAL_PORT:]PORT>",
    after_help = "Examples:\n  ctl forward vps 3000\n  ctl forward vps 0:5432 --host db.internal"
)]
pub(in crate::cli) struct Forward {
    /// The target [default: that of --at], then the ports
    #[arg(value_name = "TARGET|PORT", required = true, num_args = 1..=2)]
    words: Vec<OsString>,

    /// The machine that has the port, as the target sees it
    #[arg(long, default_value = "localhost")]
    host: String,
}

fn parse_ports(text: &str) -> Option<(u16, u16)> {
    let (local, remote) = text.split_once(':').unwrap_or((text, text));
    local.parse().ok().zip(remote.parse().ok().filter(|port| *port != 0))
}

impl Forward {
    pub(super) async fn run(mut self, Context { client, output, .. }: &mut Context) -> Outcome {
        let ports = self.words.pop().unwrap_or_default();
        let no_port = || {
            Error::invalid(format!("{ports:?} is no port"))
                .with_hint("write 3000, or 8080:3000 for the local port 8080")
        };
        let (local, port) = ports.to_str().and_then(parse_ports).ok_or_else(no_port)?;
        let place = machine(self.words.first(), client)?;
        let mut forward = client.forward(&place, local, (&self.host, port)).await?;
        let address = forward.local_address();
        output
            .result(json!({ "address": address, "port": address.port() }), address.to_string())?;
        loop {
            output.flush()?;
            output.note(&forward.next_failure().await?)?;
        }
    }
}
