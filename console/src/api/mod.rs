//! The routes under `/api/v1`. Each one's annotation is both its route and its part of the OpenAPI description.
//! Every route needs a caller who may read; one that changes something also checks the role itself.

mod commands;
mod corrections;
mod devices;
mod files;
mod fleet;
mod gateways;
mod quarantine;
mod readings;
mod reconciliations;
mod request;

use std::sync::Arc;

use axum::{
    Json, Router,
    http::{StatusCode, header},
    middleware::from_extractor_with_state,
    response::{IntoResponse, Response},
    routing::get,
};
use gapless_store::StoreError;
use utoipa::{
    OpenApi, ToSchema,
    openapi::{
        Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::router::OpenApiRouter;

use crate::{Console, Error, access::Caller};

type Routes = OpenApiRouter<Arc<Console>>;
type Shared = axum::extract::State<Arc<Console>>;
type Answer<T> = Result<Json<T>, Failure>;

#[derive(OpenApi)]
#[openapi(
    info(title = "gapless", description = "Readings, gaps and proof. Times are RFC 3339. Integers may exceed 2^53."),
    security((), ("token" = [])),
    components(schemas(Problem))
)]
struct Description;

pub(crate) fn routes(console: Arc<Console>) -> Router {
    let parts = [
        fleet::routes(),
        devices::routes(),
        readings::routes(),
        gateways::routes(),
        quarantine::routes(),
        reconciliations::routes(),
        files::routes(),
        corrections::routes(),
        commands::routes(),
    ];
    let guarded = parts.into_iter().fold(Routes::new(), Routes::merge);
    let guarded = guarded.route_layer(from_extractor_with_state::<Caller, _>(console.clone()));
    let (router, mut description) =
        Routes::with_openapi(Description::openapi()).nest("/api/v1", guarded).split_for_parts();
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", scheme);
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem =
        ResponseBuilder::new().description("The cause and the next step").content("application/json", problem).build();
    for operation in description.paths.paths.values_mut().flat_map(|path| path.get.iter_mut().chain(&mut path.post)) {
        operation.responses.responses.insert("default".into(), problem.clone().into());
    }
    router.route("/api/v1/openapi.json", get(async move || Json(description))).with_state(console)
}

/// Why a request was not served.
#[derive(Debug)]
pub(crate) struct Failure(pub(crate) StatusCode, pub(crate) String);

#[derive(serde::Serialize, ToSchema)]
struct Problem {
    error: String,
}

impl Failure {
    pub(crate) fn wrong(cause: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }

    pub(crate) fn not_found(cause: impl ToString) -> Self {
        Self(StatusCode::NOT_FOUND, cause.to_string())
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, format!("the store failed: {error}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Wrong(cause) => Self::wrong(cause),
            Error::NotFound(cause) => Self::not_found(cause),
            Error::Store(error) => error.into(),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge = (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.0, challenge, Json(Problem { error: self.1 })).into_response()
    }
}

/// Runs a change to its end, even if the caller hangs up.
async fn finished<T: Send + 'static>(change: impl Future<Output = Result<T, Failure>> + Send + 'static) -> Answer<T> {
    let outcome = tokio::spawn(change).await;
    outcome.map_err(|error| Failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?.map(Json)
}
