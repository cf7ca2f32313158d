use std::fmt;
use std::str::FromStr;

use longreach_protocol::ops::check_job_name;

use crate::place::Form;
use crate::site::Site;
use crate::{Error, Place, Result};

/// Names a job and its machine.
///
/// It prints as `job:ssh://TARGET/NAME` or `job:local:NAME`. It is also read from any place whose
/// path is the name, with or without `job:`.
///
/// ```
/// let id: longreach::JobId = "vps:build".parse()?;
/// assert_eq!((id.target(), id.name()), (Some("vps"), "build"));
/// # Ok::<(), longreach::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobId {
    form: Form,
    name: String,
}

impl JobId {
    pub(crate) fn at(site: &Site, name: &str) -> Self {
        let form = site.location.target().map_or(Form::Local, |target| Form::SshUrl(target.into()));
        Self { form, name: name.into() }
    }

    /// The target that this names, if it names one.
    pub fn target(&self) -> Option<&str> {
        self.form.target()
    }

    /// Its name among the account's jobs on that machine.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn machine(&self) -> Place {
        Place::new(self.form.clone(), self.root().into())
    }

    fn root(&self) -> &'static str {
        if matches!(self.form, Form::SshUrl(_) | Form::FileUrl) { "/" } else { "" }
    }
}

impl FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Otherwise `job` is a target's name.
        let place = Place::parse(
            text.strip_prefix("job:").filter(|rest| rest.contains(':')).unwrap_or(text),
        )?;
        let name = place.path().to_string_lossy().trim_start_matches('/').to_owned();
        check_job_name(&name).map_err(|_| {
            Error::invalid(format!("{text:?} is no job"))
                .with_hint("write the id that `ctl job start` printed, or TARGET:NAME")
        })?;
        Ok(Self { form: place.form, name })
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.form == Form::Plain { "" } else { "job:" };
        write!(f, "{prefix}{}", self.machine().join(&self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read_and_reads_back() {
        for (text, target) in [
            ("job:ssh://me@host:22/a.b", Some("me@host:22")),
            ("job:vps:a.b", Some("vps")),
            ("vps:a.b", Some("vps")),
            ("job:a.b", Some("job")),
            ("job:local:a.b", None),
            ("a.b", None),
        ] {
            let id: JobId = text.parse().unwrap();
            assert_eq!((id.target(), id.name()), (target, "a.b"), "{text}");
            assert_eq!(id.to_string().parse::<JobId>().unwrap(), id);
        }
        for text in ["", "vps:", "vps:..", "vps:a/b", "job:ssh://vps/%2e%2e", "vps:a b"] {
            assert!(text.parse::<JobId>().is_err(), "{text}");
        }
    }
}
