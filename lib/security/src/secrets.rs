//! What a client shows to a server, and whom it trusts.
//! One file serves every command, so nothing is read or checked until a command uses that server.

use std::{
    io,
    net::IpAddr,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::IntoDeserializer};

use crate::{
    files, read_text,
    variables::{Variables, check_tls, found},
};

/// A `[security.PART]` table for a server that we connect to.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Secrets {
    secrets: Option<PathBuf>,
    /// The authorities to trust, in place of the public ones.
    pub ca: Option<PathBuf>,
    /// Our certificate, and its chain.
    pub certificate: Option<PathBuf>,
    /// That certificate's key.
    pub key: Option<PathBuf>,
    username: Option<String>,
    password: Option<String>,
    password_file: Option<PathBuf>,
    tls: Option<bool>,
    /// How Kafka takes the password.
    pub mechanism: Option<Mechanism>,
    #[serde(skip)]
    pub(crate) part: &'static str,
}

/// A SASL mechanism.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub enum Mechanism {
    /// The server sees the password.
    #[serde(rename = "PLAIN", alias = "plain")]
    Plain,
    /// SCRAM with SHA-256.
    #[serde(rename = "SCRAM-SHA-256", alias = "scram-sha-256")]
    Scram256,
    /// SCRAM with SHA-512.
    #[default]
    #[serde(rename = "SCRAM-SHA-512", alias = "scram-sha-512")]
    Scram512,
}

impl std::str::FromStr for Mechanism {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}

/// A user's name and password.
#[derive(Clone)]
pub struct Login {
    /// The name.
    pub username: String,
    /// Some servers ask for none.
    pub password: Option<String>,
}

impl Secrets {
    /// Whatever the directory holds, and nothing else.
    pub fn in_directory(part: &'static str, directory: &Path) -> io::Result<Self> {
        let mut secrets = Self { secrets: Some(directory.into()), ..Self::default() };
        secrets.settle(&Variables { part, directory: Path::new(""), lookup: &|_| None })?;
        Ok(secrets)
    }

    /// Applies the variables, and takes paths from the configuration file's directory.
    pub fn resolve(&mut self, part: &'static str, directory: &Path) -> io::Result<()> {
        self.settle(&Variables { part, directory, lookup: &|name| std::env::var(name).ok() })
    }

    fn settle(&mut self, variables: &Variables<'_>) -> io::Result<()> {
        self.part = variables.part;
        variables.replace_tls(&mut self.secrets, [&mut self.ca, &mut self.certificate, &mut self.key])?;
        variables.replace("username", &mut self.username)?;
        variables.replace("tls", &mut self.tls)?;
        variables.replace("mechanism", &mut self.mechanism)?;
        if variables.get::<String>("password")?.or(variables.get("password_file")?).is_some() {
            (self.password, self.password_file) = (None, None);
        }
        variables.replace("password", &mut self.password)?;
        variables.replace_path("password_file", &mut self.password_file)
    }

    /// What a URL says beats the table.
    pub fn set_login(&mut self, username: Option<String>, password: Option<String>) {
        self.username = username.or(self.username.take());
        if password.is_some() {
            (self.password, self.password_file) = (password, None);
        }
    }

    /// Reads the name and the password afresh.
    pub fn login(&self) -> io::Result<Option<Login>> {
        let value = |given: &Option<String>, file: Option<PathBuf>| match (given, file) {
            (None, Some(file)) => read_text(&file).map(|text| Some(text.trim_end_matches(['\r', '\n']).into())),
            _ => Ok(given.clone()),
        };
        let beside = |file| found(self.secrets.as_deref(), file);
        let password = value(&self.password, self.password_file.clone().or_else(|| beside(files::PASSWORD)))?;
        match value(&self.username, beside(files::USERNAME))? {
            None if password.is_some() => Err(self.wrong("has a password and no `username`")),
            username => Ok(username.map(|username| Login { username, password })),
        }
    }

    /// Checks the table for a server whose URL says whether it speaks TLS. `secure_scheme` is the one that does.
    pub fn check_for_url(&self, host: &str, is_secure: bool, secure_scheme: &str) -> io::Result<()> {
        self.check()?;
        if self.tls.is_some_and(|tls| tls != is_secure) {
            return Err(
                self.wrong(format_args!("has a `tls` that the URL contradicts: only {secure_scheme}:// uses TLS"))
            );
        }
        if self.has_certificates() && !is_secure {
            return Err(self.wrong(format_args!("names certificates, so the URL must start with {secure_scheme}://")));
        }
        let has_password = self.login()?.is_some_and(|login| login.password.is_some());
        if has_password && !is_secure && !is_loopback(host) && self.tls.is_none() {
            return Err(self.wrong(format_args!(
                "would send a password in the clear: use {secure_scheme}://, or allow it with `tls = false`"
            )));
        }
        Ok(())
    }

    /// Checks the table, and says whether to use TLS with these `HOST[:PORT]`s. A password leaves the machine in the
    /// clear only if the user says so.
    pub fn use_tls_with(&self, hosts: &str) -> io::Result<bool> {
        self.check()?;
        let is_exposed = self.login()?.is_some() && !hosts.split(',').all(|host| is_loopback(host.trim()));
        Ok(self.tls.unwrap_or(self.has_certificates() || is_exposed))
    }

    fn check(&self) -> io::Result<()> {
        check_tls(self.part, self.secrets.as_deref(), self.certificate.as_deref(), self.key.as_deref())?;
        if self.password.is_some() && self.password_file.is_some() {
            return Err(self.wrong("has both `password` and `password_file`; keep one"));
        }
        if self.mechanism.is_some() && self.part != "kafka" {
            return Err(self.wrong("takes no `mechanism`, which is Kafka's"));
        }
        Ok(())
    }

    fn has_certificates(&self) -> bool {
        self.ca.is_some() || self.certificate.is_some()
    }

    fn wrong(&self, what: impl std::fmt::Display) -> io::Error {
        io::Error::other(format!("security.{} {what}", self.part))
    }
}

fn is_loopback(address: &str) -> bool {
    let without_port = address.rsplit_once(':').map_or(address, |(host, _)| host);
    let is_local = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    without_port == "localhost" || is_local(address) || is_local(without_port)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(mut secrets: Secrets, directory: &Path, variables: &[(&str, &str)]) -> Secrets {
        let lookup = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        secrets.settle(&Variables { part: "kafka", directory, lookup: &lookup }).unwrap();
        secrets
    }

    #[test]
    fn variable_beats_the_file_which_beats_the_directory() {
        let directory = tempfile::tempdir().unwrap();
        for (file, text) in [("username", "\u{feff}ingest\r\n"), ("password", " mounted \n"), ("other", "named")] {
            std::fs::write(directory.path().join(file), text).unwrap();
        }
        let login = |secrets: &Secrets, variables| {
            let login = settled(secrets.clone(), directory.path(), variables).login().unwrap().unwrap();
            format!("{}:{}", login.username, login.password.unwrap())
        };
        let mounted = Secrets { secrets: Some(".".into()), ..Secrets::default() };
        let named = Secrets { password_file: Some("other".into()), ..mounted.clone() };
        assert_eq!(login(&mounted, &[]), "ingest: mounted ");
        assert_eq!(login(&named, &[]), "ingest:named");
        assert_eq!(login(&named, &[("GAPLESS_KAFKA_PASSWORD", "set")]), "ingest:set");
    }

    #[test]
    fn password_leaves_the_machine_in_the_clear_only_when_asked() {
        let login = [("GAPLESS_KAFKA_USERNAME", "a"), ("GAPLESS_KAFKA_PASSWORD", "b")];
        let secrets = settled(Secrets::default(), Path::new(""), &login);
        assert!(!secrets.use_tls_with("localhost:1, 127.0.0.1,[::1]:2,::1").unwrap());
        assert!(secrets.use_tls_with("127.0.0.1:1,localhost.example:1").unwrap());
        assert!(!Secrets { tls: Some(false), ..secrets }.use_tls_with("kafka.example:1").unwrap());
        assert!(!Secrets::default().use_tls_with("kafka.example:1").unwrap());
    }

    #[test]
    fn empty_directory_is_an_error_and_not_a_plain_connection() {
        let directory = tempfile::tempdir().unwrap();
        let error = Secrets::in_directory("kafka", directory.path()).unwrap().use_tls_with("kafka:1").unwrap_err();
        assert!(error.to_string().contains("holds none of"), "{error}");
    }
}
