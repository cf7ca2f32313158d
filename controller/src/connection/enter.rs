//! From the login's own `sh` to one in another account, in a container, or both.

use longreach_protocol::{Code, Error, Result};

use super::shell::{Shell, quote};
use crate::Container;
use crate::targets::Route;

/// Where a channel is on its way to the helper.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Login,
    Sudo,
    Container,
}

impl Step {
    /// Explains a session that has ended here, with what it `said`.
    pub(super) fn failure(self, route: &Route, said: &str) -> Error {
        match (self, &route.settings.sudo, route.container()) {
            (Self::Sudo, Some(account), _) => Error::new(Code::SudoRefused, format!("cannot become {account}: {said}"))
                .hint(format!("on the host, `sudo -n -u {account} sh` must work without a password or a terminal")),
            (Self::Container, _, Some((settings, _))) => settings.unavailable(said),
            _ => Error::new(Code::DeployFailed, format!("the target ended the session before the helper ran: {said}"))
                .hint("the account must be allowed to run `sh`; look for a forced command or a restricted shell"),
        }
    }
}

/// Goes wherever the settings say. After a failure, `step` is where it was.
pub(super) async fn enter(shell: &mut Shell, route: &Route, step: &mut Step) -> Result<()> {
    // Waiting for this would cost a round trip. It only tells a refusal by the host from a later one.
    let mut opening = "echo; echo longreach: login; cd /";
    if let Some(account) = &route.settings.sudo {
        let sudo = ["sudo", "-n", "-H", "-u", account, "--"].map(String::from);
        shell
            .run(&format!("{}; {}", std::mem::replace(&mut opening, ":"), replace_shell(&sudo)))
            .await;
        expect(shell, "login").await?;
        *step = Step::Sudo;
        expect(shell, "entered").await?;
    }
    if let Some((settings, pin)) = route.container() {
        let inspect = quote(settings.inspect().iter().map(String::as_str));
        shell.run(&format!("{opening}; found=$({inspect} </dev/null) || exit; echo \"longreach: container $found\"")).await;
        if route.settings.sudo.is_none() {
            expect(shell, "login").await?;
        }
        *step = Step::Container;
        let container = Container::parse(settings.engine, &expect(shell, "container").await?)?;
        pin.check(&container, &route.name)?;
        if container.state != "running" {
            let message = format!(
                "the container {} is not running: it is {}",
                container.name, container.state
            );
            return Err(Error::new(Code::ContainerStopped, message)
                .hint(format!("`ctl containers {} --start` starts it", route.name)));
        }
        shell.run(&replace_shell(&settings.exec(&container))).await;
        expect(shell, "entered").await?;
    }
    *step = Step::Login;
    Ok(())
}

/// Nothing more may be sent until the new shell has spoken, or the old one could read it.
fn replace_shell(prefix: &[String]) -> String {
    let shell = ["sh", "-c", "echo; echo longreach: entered; exec sh"];
    format!("exec {}", quote(prefix.iter().map(String::as_str).chain(shell)))
}

async fn expect(shell: &mut Shell, word: &str) -> Result<String> {
    loop {
        if let Some((_, rest)) = Some(shell.answer().await?).filter(|(first, _)| first == word) {
            return Ok(rest);
        }
    }
}
