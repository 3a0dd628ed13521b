//! Reads a request's parts, and refuses a wrong one in the API's own form.

use std::{ops::Range, time::Duration};

use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Query, Request},
    http::request::Parts,
};
use gapless_model::{DeviceId, Timestamp};
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::IntoParams;

use super::Failure;
use crate::when;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Some of the query's parameters.
pub(super) struct Asked<T>(pub(super) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(asked)| Self(asked))
            .map_err(|error| Failure::wrong(error.body_text()))
    }
}

/// A JSON body. No other type is taken, since a form on another site can send those.
pub(super) struct Posted<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Posted<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Result<Self, Failure> {
        Json::from_request(request, state)
            .await
            .map(|Json(body)| Self(body))
            .map_err(|error| Failure::wrong(error.body_text()))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct OfDevice {
    /// The device's name.
    #[param(value_type = String)]
    pub(super) device: DeviceId,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Times {
    /// From this time on: RFC 3339, a date, `now`, or a length of time ago such as `15m`.
    #[serde(default, deserialize_with = "when::optional")]
    #[param(value_type = Option<String>)]
    pub(super) from: Option<Timestamp>,
    /// Up to this time, which is left out.
    #[serde(default, deserialize_with = "when::optional")]
    #[param(value_type = Option<String>)]
    pub(super) to: Option<Timestamp>,
}

impl Times {
    /// All time, unless it is told otherwise.
    pub(super) fn or_all(&self) -> Result<Range<Timestamp>, Failure> {
        when::range(self.from, self.to).map_err(Failure::wrong)
    }

    /// The last day, unless it is told otherwise.
    pub(super) fn or_last_day(&self) -> Result<Range<Timestamp>, Failure> {
        let to = self.to.unwrap_or_else(Timestamp::now);
        when::range(self.from.or(Some(to.minus(DAY))), Some(to)).map_err(Failure::wrong)
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Limit {
    /// The most to give.
    limit: Option<usize>,
}

impl Limit {
    pub(super) fn or(&self, usual: usize, max: usize) -> Result<usize, Failure> {
        bounded("limit", self.limit.unwrap_or(usual), max)
    }
}

pub(super) fn bounded(name: &str, number: usize, max: usize) -> Result<usize, Failure> {
    Some(number)
        .filter(|number| (1..=max).contains(number))
        .ok_or_else(|| Failure::wrong(format!("{name} must be from 1 to {max}")))
}
