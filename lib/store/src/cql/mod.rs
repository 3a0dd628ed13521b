//! The store on ScyllaDB or Cassandra.
//! The primary key makes every write idempotent, so the hot path has no read and no lightweight transaction.

mod audits;
mod batching;
mod changes;
mod commands;
mod corrections;
mod gateways;
mod migrate;
mod reads;
mod rows;
mod security;
mod settings;
mod survey;
mod writes;

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use scylla::{
    client::{execution_profile::ExecutionProfile, session::Session, session_builder::SessionBuilder},
    errors::{DbError, ExecutionError, PrepareError, RequestAttemptError},
    response::{PagingState, PagingStateResponse, query_result::QueryRowsResult},
    serialize::row::SerializeRow,
    statement::prepared::PreparedStatement,
};
use tokio::sync::Semaphore;

use crate::{Layout, Pages, Result, StoreError, StoreSettings, Window};

pub use settings::CqlSettings;
pub use survey::{NodeSurvey, Survey, survey};

/// More at once only lengthens the server's queues until they time out.
const REQUESTS_MAX: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// A handle on the keyspace; clones share its connections.
#[derive(Clone)]
pub struct CqlStore {
    cql: Arc<Cql>,
    layout: Layout,
    /// Windows that the bucket index is known to list.
    indexed: Arc<Mutex<HashSet<Window>>>,
    changes: Arc<changes::ChangeLog>,
}

impl CqlStore {
    /// Connects, and makes or migrates the keyspace if need be.
    pub async fn create(settings: &CqlSettings, store: &StoreSettings) -> Result<Self> {
        let cql = Cql::connect(settings).await?;
        migrate::migrate(&cql, settings.hosts.split(',').count(), store).await?;
        Self::with(cql, store).await
    }

    /// Connects to a keyspace that exists.
    pub async fn open(settings: &CqlSettings, store: &StoreSettings) -> Result<Self> {
        let cql = Cql::connect(settings).await?;
        migrate::require_current(&cql).await?;
        Self::with(cql, store).await
    }

    /// Deletes the keyspace and all that it holds.
    pub async fn drop_keyspace(&self) -> Result<()> {
        self.cql.session.query_unpaged(format!("DROP KEYSPACE {}", self.cql.keyspace), ()).await?;
        Ok(())
    }

    async fn with(cql: Cql, store: &StoreSettings) -> Result<Self> {
        let recorded = migrate::bucket_seconds(&cql).await?;
        let layout = store.layout(recorded.map_or_else(|| store.bucket_seconds(), Ok)?)?;
        Ok(Self { cql: Arc::new(cql), layout, indexed: Arc::default(), changes: Arc::default() })
    }
}

/// A session, and the statements prepared on it. In a statement's text, `$` stands for the keyspace.
struct Cql {
    session: Session,
    keyspace: String,
    statements: Mutex<HashMap<String, Arc<PreparedStatement>>>,
    requests: Semaphore,
}

impl Cql {
    async fn connect(settings: &CqlSettings) -> Result<Self> {
        let profile =
            ExecutionProfile::builder().consistency(settings.consistency()).request_timeout(Some(REQUEST_TIMEOUT));
        let mut builder = SessionBuilder::new()
            .known_nodes(settings.hosts.split(',').map(str::trim))
            .default_execution_profile_handle(profile.build().into_handle());
        if let Some(datacenter) = &settings.datacenter {
            builder = builder.prefer_datacenter(datacenter.clone());
        }
        let builder = security::apply(settings, builder).map_err(|error| StoreError::Unusable(error.to_string()))?;
        let keyspace = settings.keyspace()?.into();
        let unreachable =
            |error| StoreError::Unavailable(format!("cannot connect to CQL at {}: {error}", settings.hosts));
        let session = builder.build().await.map_err(unreachable)?;
        Ok(Self { session, keyspace, statements: Mutex::default(), requests: Semaphore::new(REQUESTS_MAX) })
    }

    async fn prepared(&self, text: &str) -> Result<Arc<PreparedStatement>> {
        if let Some(statement) = self.statements.lock().get(text) {
            return Ok(statement.clone());
        }
        let mut statement = self.session.prepare(text.replace('$', &self.keyspace)).await?;
        statement.set_is_idempotent(true);
        Ok(self.statements.lock().entry(text.into()).or_insert(statement.into()).clone())
    }

    async fn execute(&self, text: &str, values: impl SerializeRow) -> Result<()> {
        let (statement, _turn) = (self.prepared(text).await?, self.requests.acquire().await);
        self.session.execute_unpaged(&statement, values).await?;
        Ok(())
    }

    /// Runs a query, and hands each page of up to `page_rows` rows to `read`.
    fn pages<T: Send + 'static>(
        self: &Arc<Self>,
        text: &'static str,
        values: impl SerializeRow + Send + Sync + 'static,
        page_rows: i32,
        read: impl Fn(&QueryRowsResult) -> Result<Vec<T>> + Send + Sync + 'static,
    ) -> Pages<T> {
        let start = Some((self.clone(), values, read, PagingState::start()));
        stream::try_unfold(start, move |state| async move {
            let Some((cql, values, read, paging)) = state else { return Ok(None) };
            let mut statement = PreparedStatement::clone(&*cql.prepared(text).await?);
            statement.set_page_size(page_rows);
            let (result, paging) = cql.session.execute_single_page(&statement, &values, paging).await?;
            let page = read(&result.into_rows_result().map_err(StoreError::damaged)?)?;
            Ok(Some(match paging {
                PagingStateResponse::HasMorePages { state } => (page, Some((cql, values, read, state))),
                PagingStateResponse::NoMorePages => (page, None),
            }))
        })
        .boxed()
    }

    /// Runs a query whose rows are small and own their data.
    fn select<T: for<'f, 'm> scylla::deserialize::row::DeserializeRow<'f, 'm> + Send + 'static>(
        self: &Arc<Self>,
        text: &'static str,
        values: impl SerializeRow + Send + Sync + 'static,
    ) -> stream::BoxStream<'static, Result<T>> {
        let pages = self.pages(text, values, 5000, |page| each_row(page, Ok));
        pages.map_ok(|page| stream::iter(page).map(Ok)).try_flatten().boxed()
    }
}

fn each_row<'a, R: scylla::deserialize::row::DeserializeRow<'a, 'a>, T>(
    page: &'a QueryRowsResult,
    mut read: impl FnMut(R) -> Result<T>,
) -> Result<Vec<T>> {
    page.rows().map_err(StoreError::damaged)?.map(|row| read(row.map_err(StoreError::damaged)?)).collect()
}

/// The server understood the request and said no, so that the same request will fail again.
fn is_refusal(error: &RequestAttemptError) -> bool {
    matches!(
        error,
        RequestAttemptError::DbError(
            DbError::Invalid | DbError::SyntaxError | DbError::Unauthorized | DbError::ConfigError,
            _
        )
    )
}

impl From<ExecutionError> for StoreError {
    fn from(error: ExecutionError) -> Self {
        match &error {
            ExecutionError::LastAttemptError(attempt) if is_refusal(attempt) => Self::Unusable(format!("CQL: {error}")),
            _ => Self::Unavailable(format!("CQL: {error}")),
        }
    }
}

impl From<PrepareError> for StoreError {
    fn from(error: PrepareError) -> Self {
        match &error {
            PrepareError::AllAttemptsFailed { first_attempt } if is_refusal(first_attempt) => {
                Self::Unusable(format!("CQL: {first_attempt}"))
            }
            _ => Self::Unavailable(format!("CQL: {error}")),
        }
    }
}
