//! Kills real processes while commands flow to devices on a local Mosquitto, which note every one that reaches them.

use std::{collections::BTreeMap, time::Duration};

use gapless_model::Timestamp;
use gapless_mqtt::{Client, ClientOptions, Error, Packet, QoS};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::sleep};

use super::{COMMANDER, Centre};
use crate::{Process, binary, until};

const DEVICES: [&str; 4] = ["a", "b", "c", "d"];
/// A device takes this long to reply, so that a kill finds some commands started.
const WORK: Duration = Duration::from_millis(40);
/// A command that was published just in time may reach its device this much later on a busy machine.
const LOCAL_BROKER_DELAY: Duration = Duration::from_millis(500);

/// What the devices saw, beside what the centre says.
#[derive(Debug, Default)]
pub struct Drill {
    /// How many ended in each state.
    pub states: BTreeMap<String, usize>,
    /// Executions after the first.
    pub twice: usize,
    /// Executions after the expiry.
    pub late: usize,
    /// Executions after that of a later command for the device.
    pub disordered: usize,
    /// States that the device contradicts.
    pub untrue: usize,
}

/// In each round it kills every process but the consumer, and the gateway twice. Mosquitto must be running.
pub async fn kill_drill(centre: &mut Centre, rounds: usize) -> Drill {
    let (local, name) = (centre.pipeline.servers.broker("mosquitto"), centre.pipeline.name.clone());
    let (seen, mut arrivals) = mpsc::unbounded_channel();
    let devices = tokio::spawn(serve_devices(local.clone(), format!("{name}/+"), seen));
    centre.pipeline.write("site.key", &centre.key("site"));
    let table = format!("broker = '{local}'\nnames = ['*']\ntopic = '{name}/{{device}}'");
    centre.pipeline.write("edge.toml", &format!("commands.key_file = 'site.key'\n[[commands.mqtt]]\n{table}"));
    let mut command = binary("gapless-edge");
    command.args(["run", "--id", "site", "--broker", &centre.pipeline.url(), "--spool"]);
    command.arg(centre.pipeline.path("spool")).arg("--config").arg(centre.pipeline.path("edge.toml"));
    let mut edge = Process::serve(command).ready().await;

    let (mut ids, mut random) = (vec![], fastrand::Rng::with_seed(8));
    let of_centre = (0..centre.processes.len()).filter(|place| *place != 1).map(Some);
    let victims: Vec<_> = [None].into_iter().chain(of_centre).chain([None]).collect();
    for victim in victims.repeat(rounds) {
        for nth in 0..10 {
            if nth == 5 {
                victim.map_or(&mut edge, |place| &mut centre.processes[place]).restart();
            }
            let ttl = ["50ms", "1s", "5m"][random.usize(..3)];
            let (devices, key) = (&DEVICES[random.usize(..4)..], ids.len().to_string());
            let body =
                json!({ "name": "set", "gateway": "site", "devices": devices, "ttl": ttl, "idempotency_key": key });
            let taken = async || Some(centre.post(COMMANDER, "", &body)?.1["id"].as_str()?.to_owned());
            ids.push(until("a command is taken", taken).await);
            sleep(Duration::from_millis(random.u64(..40))).await;
        }
        centre.finished(&centre.send(&json!({ "name": "set", "gateway": "site", "devices": ["last"] }))).await;
    }

    let mut statuses = vec![];
    for id in &ids {
        statuses.push(centre.finished(id).await);
    }
    assert!(!devices.is_finished(), "the devices lost their broker");
    devices.abort();
    judge(&statuses, &std::iter::from_fn(|| arrivals.try_recv().ok()).collect::<Vec<_>>())
}

fn judge(statuses: &[Value], arrivals: &[(Timestamp, Value)]) -> Drill {
    let mut drill = Drill::default();
    for status in statuses {
        let expires_at: Timestamp = serde_json::from_value(status["expires_at"].clone()).expect("a time");
        for life in status["lives"].as_array().expect("lives") {
            let of_device: Vec<_> = arrivals.iter().filter(|(_, seen)| seen["device"] == life["device"]).collect();
            let runs: Vec<_> = of_device.iter().filter(|(_, seen)| seen["id"] == status["id"]).collect();
            let mut from_first_later =
                of_device.iter().skip_while(|(_, seen)| seen["id"].as_str() <= status["id"].as_str());
            let state = life["state"].as_str().expect("a state");
            drill.twice += runs.len().saturating_sub(1);
            drill.late += runs.iter().filter(|(at, _)| *at > expires_at.plus(LOCAL_BROKER_DELAY)).count();
            drill.disordered += usize::from(from_first_later.any(|(_, seen)| seen["id"] == status["id"]));
            drill.untrue +=
                usize::from(!matches!(state, "unknown" | "dead") && (state == "executed") == runs.is_empty());
            *drill.states.entry(state.into()).or_default() += 1;
        }
    }
    drill
}

async fn serve_devices(
    url: String,
    filter: String,
    seen: mpsc::UnboundedSender<(Timestamp, Value)>,
) -> Result<(), Error> {
    let mut client = Client::connect(&ClientOptions::passing(url.parse().expect("a URL"), "devices")).await?;
    client.subscribe(&[filter], QoS::AtLeastOnce)?;
    let mut working = tokio::task::JoinSet::new();
    loop {
        while let Some(packet) = client.next_packet()? {
            let Packet::Publish(publish) = packet else { continue };
            let command: Value = serde_json::from_slice(&publish.payload).expect("JSON");
            let reply = json!({ "id": command["id"], "state": "executed" }).to_string();
            seen.send((Timestamp::now(), command)).ok();
            working.spawn(async move {
                sleep(WORK).await;
                gapless_mqtt::publish(format!("{}/reply", publish.topic).into(), reply.into(), None)
            });
        }
        tokio::select! {
            Some(Ok(reply)) = working.join_next() => client.queue(Packet::Publish(reply.into()))?,
            moved = client.exchange(true) => moved?,
        }
    }
}
