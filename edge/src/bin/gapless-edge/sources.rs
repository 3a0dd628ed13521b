//! The sources that the configuration names.

use futures::{FutureExt, future::BoxFuture};
use gapless_edge::{Settings, sources::Context};

use crate::Config;

/// Checks every table and binds every listener. No source collects before its future is run.
pub(crate) fn prepare(
    config: Config,
    agent: &Settings,
    context: &Context,
) -> anyhow::Result<Vec<BoxFuture<'static, ()>>> {
    let (mut sources, security) = (vec![], &config.security);
    if let Some(mqtt) = config.mqtt {
        sources.push(mqtt.start(&agent.id, &security.listener, &security.source, context.clone())?.boxed());
    }
    if let Some(post) = config.post {
        sources.push(post.start(&security.listener, context.clone())?.boxed());
    }
    if let Some(frames) = config.frames {
        sources.push(frames.start(&config.directory, context.clone())?.boxed());
    }
    for (index, file) in config.file.iter().enumerate() {
        let is_repeat = config.file[..index].iter().any(|earlier| earlier.path == file.path);
        anyhow::ensure!(!is_repeat, "two [[file]] tables name {}", file.path.display());
        sources.push(file.clone().start(&config.directory, context.clone())?.boxed());
    }
    for modbus in config.modbus {
        sources.push(modbus.start(context.clone())?.boxed());
    }
    #[cfg(feature = "opcua")]
    for opcua in config.opcua {
        sources.push(opcua.start(agent.spool.join("opcua"), context.clone()).boxed());
    }
    #[cfg(not(feature = "opcua"))]
    anyhow::ensure!(config.opcua.is_empty(), "[[opcua]] needs a build with `--features gapless-edge/opcua`");
    Ok(sources)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use gapless_decode::Decoder;
    use gapless_edge::Edge;

    use super::*;

    /// The sources are never run, and listeners get free ports.
    async fn load(text: &str) -> anyhow::Result<usize> {
        let (folder, centre) = (tempfile::tempdir()?, std::net::TcpListener::bind("127.0.0.1:0")?);
        let path = folder.path().join("edge.toml");
        std::fs::write(&path, text.replace("listen = 1883", "listen = 0").replace("listen = 8084", "listen = 0"))?;
        let config = Config::load(Some(&path))?;
        let agent =
            Settings::new("site", folder.path().join("spool"), centre.local_addr()?.to_string().parse().unwrap());
        let (edge, decoder) = (Edge::start(agent.clone()).await?, Arc::new(Decoder::new(&config.mappings, None)?));
        let sources = prepare(config, &agent, &Context { handle: edge.handle(), decoder, stop: Default::default() });
        edge.stop().await;
        Ok(sources?.len())
    }

    #[tokio::test]
    async fn every_example_in_the_manual_loads() {
        let examples: Vec<_> = include_str!("../../../../docs/sources.md").split("```toml\n").skip(1).collect();
        assert!(examples.len() >= 5);
        for example in examples.iter().filter_map(|rest| rest.split("```").next()) {
            match load(example).await {
                Err(error) if !cfg!(feature = "opcua") => assert!(error.to_string().contains("--features"), "{error}"),
                loaded => assert_eq!(loaded.unwrap(), 1, "{example}"),
            }
        }
    }

    #[tokio::test]
    async fn wrong_table_stops_the_start_and_the_error_names_the_key() {
        let meter = "[[modbus]]\naddress = 'meter'\ndevice = 'm'\n";
        for (text, expected) in [
            ("[mqtt]\nsubscribe = ['a']".into(), "`broker`"),
            ("[post]\nlisten = 0\nport = 1".into(), "line 3: unknown field `port`"),
            ("[[file]]\npath = 'a.csv'\ntimezone = 'Mars'".into(), "file a.csv: `timezone`"),
            ("[[file]]\npath = 'a.csv'\n[[file]]\npath = 'a.csv'".into(), "two [[file]] tables"),
            (format!("{meter}interval = '0s'"), "line 4"),
            (format!("{meter}values = {{}}"), "no values"),
            (format!("{meter}values.v = {{ holding = 1, coil = 1 }}"), "line 4: give one of"),
        ] {
            let error = load(&text).await.unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
