//! The signals of made-up devices.

use std::time::Duration;

use fastrand::Rng;
use gapless_model::Timestamp;

use super::Message;

/// A 2 MW turbine with an 82 m rotor.
const RATED_KW: f64 = 2050.0;
const CUT_IN: f64 = 3.0;
const RATED_WIND: f64 = 12.5;
const RPM: (f64, f64) = (8.5, 17.1);

pub(crate) enum Plant {
    /// The weather is shared; each turbine has its own gusts.
    WindFarm { wind: f64, turbines: Vec<Turbine> },
    /// Each cold store's temperature, and whether its compressor runs.
    Fleet(Vec<(f64, bool)>),
}

#[derive(Clone)]
pub(crate) struct Turbine {
    gust: f64,
    /// The wind that the heavy rotor has caught up with.
    felt_wind: f64,
    gearbox_celsius: f64,
}

impl Plant {
    pub(crate) fn wind_farm(turbines: u32) -> Self {
        let turbine = Turbine { gust: 0.0, felt_wind: 8.0, gearbox_celsius: 55.0 };
        Self::WindFarm { wind: 8.0, turbines: vec![turbine; turbines as usize] }
    }

    pub(crate) fn fleet(devices: u32) -> Self {
        Self::Fleet((0..devices).map(|device| (-20.0 + f64::from(device % 30) / 10.0, device % 2 == 0)).collect())
    }

    pub(super) fn devices(&self) -> u32 {
        match self {
            Self::WindFarm { turbines, .. } => turbines.len() as u32,
            Self::Fleet(stores) => stores.len() as u32,
        }
    }

    /// Moves a device on by one period, and reads it.
    pub(super) fn read(&mut self, index: u32, at: Timestamp, period: Duration, random: &mut Rng) -> Message {
        let seconds = period.as_secs_f64();
        let (device, values) = match self {
            Self::WindFarm { wind, turbines } => {
                if index == 0 {
                    *wind = wander(*wind, 8.5, 2.5, seconds / 1800.0, random).max(0.0);
                }
                (format!("wt-{:02}", index + 1), turbines[index as usize].read(*wind, seconds, random))
            }
            Self::Fleet(stores) => {
                let (celsius, cooling) = &mut stores[index as usize];
                *celsius = wander(*celsius, if *cooling { -24.0 } else { -12.0 }, 0.4, seconds / 1800.0, random);
                *cooling = if *cooling { *celsius > -20.0 } else { *celsius > -17.0 };
                let amps = if *cooling { 6.0 + random.f64() / 2.0 } else { 0.1 };
                let values = format!(r#""temperature":{celsius:.2},"cooling":{cooling},"current":{amps:.2}"#);
                (format!("sensor-{:06}", index + 1), values)
            }
        };
        Message { payload: format!(r#"{{"device":"{device}","collected_at":"{at}","values":{{{values}}}}}"#), device }
    }
}

impl Turbine {
    fn read(&mut self, farm_wind: f64, seconds: f64, random: &mut Rng) -> String {
        self.gust = wander(self.gust, 0.0, 0.12 * farm_wind, seconds / 12.0, random);
        let wind = (farm_wind + self.gust).max(0.0);
        self.felt_wind = wander(self.felt_wind, wind, 0.0, seconds / 4.0, random);
        let load = ((self.felt_wind.powi(3) - CUT_IN.powi(3)) / (RATED_WIND.powi(3) - CUT_IN.powi(3))).clamp(0.0, 1.0);
        let rpm = if load > 0.0 { (1.65 * self.felt_wind).clamp(RPM.0, RPM.1) } else { self.felt_wind / 2.0 };
        // Above rated wind the blades turn out of it, to hold the power.
        let pitch = 6.5 * (self.felt_wind - RATED_WIND).max(0.0).sqrt();
        self.gearbox_celsius = wander(self.gearbox_celsius, 45.0 + 25.0 * load, 0.3, seconds / 900.0, random);
        let (power, celsius) = (RATED_KW * load, self.gearbox_celsius);
        format!(
            r#""wind_speed":{wind:.2},"power_kw":{power:.1},"rpm":{rpm:.2},"pitch":{pitch:.1},"gearbox_temp":{celsius:.2}"#
        )
    }
}

/// One step of a value that is drawn to `mean` and scatters by `spread`. `step` is in its own time constants.
fn wander(value: f64, mean: f64, spread: f64, step: f64, random: &mut Rng) -> f64 {
    let kept = (-step).exp();
    let noise = 2.0 * (random.f64() + random.f64() + random.f64() - 1.5);
    mean + (value - mean) * kept + spread * (1.0 - kept * kept).sqrt() * noise
}
