//! One run's machines, started and joined up.

use std::{sync::Arc, time::Duration};

use gapless_commands::Priority;
use gapless_dispatcher::Request;
use gapless_model::{DeviceId, GatewayId};

use crate::{
    faults::any,
    model::Model,
    parts::{centre::Centre, gateway, meter::Meter, site::Site},
    plant::GATEWAYS,
    world::process::{Host, Process},
};

pub(crate) struct System {
    pub(crate) model: Arc<Model>,
    pub(crate) centre: Arc<Centre>,
    pub(crate) gateways: Vec<(Arc<Site>, Host)>,
    pub(crate) meter: Arc<Meter>,
    pub(crate) bridges: Vec<Host>,
    pub(crate) consumers: Vec<Host>,
    pub(crate) dispatchers: Vec<Host>,
    pub(crate) console: Host,
}

impl System {
    pub(crate) fn start() -> Self {
        let (model, meter) = <(Arc<Model>, Arc<Meter>)>::default();
        let centre = Centre::new(&model);
        Process::default().spawn(meter.clone().run(centre.network.clone(), model.clone()));
        let gateway = |source| {
            let (site, centre, model) = (Site::new(source), centre.clone(), model.clone());
            (
                site.clone(),
                Host::start(move |process| gateway::run(site.clone(), centre.clone(), model.clone(), process)),
            )
        };
        Self {
            gateways: (0..any(&[2, 2, GATEWAYS.len()])).map(gateway).collect(),
            bridges: hosts(2, &centre, Centre::run_bridge),
            consumers: hosts(any(&[2, 2, 3]), &centre, Centre::run_consumer),
            dispatchers: hosts(2, &centre, Centre::run_dispatcher),
            console: hosts(1, &centre, Centre::run_console).remove(0),
            model,
            centre,
            meter,
        }
    }
}

fn hosts<F: Future<Output = ()> + Send + 'static>(
    count: usize,
    centre: &Arc<Centre>,
    program: fn(Arc<Centre>, Process) -> F,
) -> Vec<Host> {
    std::iter::repeat_n(centre.clone(), count).map(|centre| Host::start(move |p| program(centre.clone(), p))).collect()
}

/// A command for these devices, to be run now and at the usual priority.
pub(crate) fn command(devices: Vec<(DeviceId, Option<GatewayId>)>, ttl: Duration) -> Request {
    let (name, arguments, by) = ("set".into(), r#"{"kw":12.5}"#.into(), "simulation".into());
    Request { name, arguments, devices, priority: Priority::L2, at: None, ttl, stages: vec![], by, key: None }
}
