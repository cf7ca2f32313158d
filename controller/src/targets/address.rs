use serde::{Deserialize, Serialize};

/// `[user@]host[:port]`, checked so that OpenSSH can take no part of it for an option, and no
/// `ProxyCommand` for shell syntax.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) user: Option<String>,
    /// Without the brackets of an IPv6 address.
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
}

impl Address {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let (user, rest) =
            text.rsplit_once('@').map_or((None, text), |(user, rest)| (Some(user), rest));
        let (host, port) = match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some(bracketed) => bracketed,
            None => rest.split_at(rest.find(':').unwrap_or(rest.len())),
        };
        let port = match port {
            "" => None,
            _ => Some(
                port.strip_prefix(':')
                    .and_then(|port| port.parse().ok())
                    .filter(|port| *port > 0)
                    .ok_or("its port is no number from 1 to 65535")?,
            ),
        };
        for (name, punctuation) in
            user.map(|user| (user, "._-+@=,\\")).into_iter().chain([(host, "._-+%=,:")])
        {
            if name.starts_with('-') {
                return Err("a name cannot start with `-`");
            }
            if name.is_empty()
                || !name
                    .chars()
                    .all(|character| character.is_alphanumeric() || punctuation.contains(character))
            {
                return Err("a name is empty, or has a character that no host or user has");
            }
        }
        Ok(Self { user: user.map(Into::into), host: host.into(), port })
    }

    /// The last arguments of `ssh`.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let user = self.user.iter().flat_map(|user| ["-l".into(), user.clone()]);
        let port = self.port.iter().flat_map(|port| ["-p".into(), port.to_string()]);
        user.chain(port).chain(["--".into(), self.host.clone()]).collect()
    }
}
