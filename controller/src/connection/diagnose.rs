//! Turns what OpenSSH said into a cause and a next step.

use longreach_protocol::{Code, Error};

use crate::targets::Route;

pub(super) fn unreachable(route: &Route, why: &str) -> Error {
    Error::new(Code::Unreachable, format!("cannot reach {}: {why}", route.name)).hint(format!(
        "check that the host is up and that `ssh {}` gets through",
        route.ssh_arguments()
    ))
}

/// OpenSSH's messages are not translated, and have been the same for many releases.
pub(super) fn failed_login(route: &Route, log: &str) -> Error {
    let host = &route.name;
    let connect = if route.address.port.is_some() {
        format!("ctl connect ssh://{host}/")
    } else {
        format!("ctl connect {host}")
    };
    let is_chatter = |line: &str| {
        ["debug", "OpenSSH_", "Authenticated to"].iter().any(|start| line.starts_with(start))
    };
    let lines = log.lines().map(|line| line.trim().trim_start_matches("ssh: "));
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !is_chatter(line)).collect();
    let line_with = |phrases: &[&str]| {
        lines.iter().copied().find(|line| phrases.iter().any(|phrase| line.contains(phrase)))
    };

    if line_with(&["IDENTIFICATION HAS CHANGED", "REVOKED HOST KEY"]).is_some() {
        let offending =
            line_with(&["Offending"]).map(|line| format!(" ({line})")).unwrap_or_default();
        return Error::new(Code::HostKeyChanged, format!("the host key of {host} is not the one on record{offending}"))
            .hint("someone may be intercepting the connection; if the host was reinstalled, remove the old key with `ssh-keygen -R`");
    }
    if line_with(&["Host key verification failed"]).is_some() {
        return Error::new(
            Code::HostKeyUnknown,
            format!("the host key of {host} is not known yet"),
        )
        .hint(format!("run `{connect}` on a terminal to check and accept it"));
    }
    if let Some(line) = line_with(&["Permission denied (", "Too many authentication failures"]) {
        return Error::new(Code::LoginFailed, format!("the login was refused: {line}"))
            .hint(format!("check the user and the key; for a password or a second factor, run `{connect}` on a terminal"));
    }
    if let Some(line) = line_with(&["Could not resolve hostname"]) {
        return Error::new(Code::UnknownTarget, line).hint("check the host's name and the network");
    }
    match &lines[lines.len().saturating_sub(3)..] {
        [] => unreachable(route, "the connection was closed"),
        last => unreachable(route, &last.join("; ")),
    }
}
