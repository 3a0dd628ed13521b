//! The web page's files, and the headers that keep every answer from being used by another site.

use axum::{
    http::{HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};

use crate::api::Failure;

#[derive(rust_embed::Embed)]
#[folder = "web"]
struct Files;

pub(crate) async fn serve(uri: Uri) -> Response {
    let path = Some(uri.path().trim_start_matches('/')).filter(|path| !path.is_empty()).unwrap_or("index.html");
    match Files::get(path) {
        Some(file) => ([(header::CONTENT_TYPE, file.metadata.mimetype().to_owned())], file.data).into_response(),
        None => Failure(StatusCode::NOT_FOUND, "nothing is here; /api/v1/openapi.json lists the routes".into())
            .into_response(),
    }
}

pub(crate) async fn protect(mut response: Response) -> Response {
    let headers = [
        (
            "content-security-policy",
            "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
        ),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
