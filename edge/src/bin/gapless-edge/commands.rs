//! The handlers that the configuration names.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use gapless_edge::commands::{Commands, Handler, mqtt::Publisher};
use serde::Deserialize;

use crate::Config;

/// The `[commands]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Table {
    key_file: Option<PathBuf>,
    mqtt: Vec<Publisher>,
}

/// `None` while commands are off.
pub(crate) fn prepare(config: &Config) -> anyhow::Result<Option<Commands>> {
    let writers = config.modbus.iter().filter_map(|modbus| modbus.handler().transpose());
    let publishers = config.commands.mqtt.iter().map(|publisher| Ok(Arc::new(publisher.clone()) as Arc<dyn Handler>));
    let relay = config.frames.iter().filter_map(|frames| frames.handler()).map(Ok);
    let handlers: Vec<_> = writers.chain(publishers).chain(relay).collect::<Result<_, _>>()?;
    let Some(path) = config.commands.key_file.as_ref().map(|path| config.directory.join(path)) else {
        let next = "set `commands.key_file` to a file that holds what `gapless command key NAME` prints";
        anyhow::ensure!(handlers.is_empty(), "commands are off, so nothing would be written or published: {next}");
        return Ok(None);
    };
    let key = std::fs::read_to_string(&path).map_err(|error| error.to_string()).and_then(|text| text.parse());
    let key = key.map_err(anyhow::Error::msg).with_context(|| format!("cannot use the key in {}", path.display()))?;
    Ok(Some(Commands { key, handlers }))
}
