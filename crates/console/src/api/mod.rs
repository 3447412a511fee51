//! `/api/v1`, and the routes beside it.

mod catalog;
mod orders;
mod setup;
mod tables;
mod watch;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode};
use tokio::sync::Semaphore;
use wakeline_core::{Error, Result};
use wakeline_engine::Action;

use self::catalog::Catalog;
pub(crate) use self::orders::PATIENCE;
use crate::messages::{Access, Nothing, Refusal};
use crate::{Control, Phase, View, metrics, pages};

const LARGEST_BODY: usize = 1 << 20;
/// A server that does not answer must not take every thread.
const MOST_REMOTE_CALLS: usize = 4;

type Answer<T> = Result<T, Refusal>;

/// One request, with its query or body as `input`.
struct Call<I> {
    process: Arc<dyn Control>,
    remote_calls: Arc<Semaphore>,
    access: Access,
    /// What stands for the path's `{names}`.
    names: Vec<String>,
    input: I,
}

impl<I: Send + 'static> Call<I> {
    fn name(&self, index: usize) -> &str {
        self.names.get(index).map_or("", String::as_str)
    }

    fn view(&self) -> Answer<View> {
        self.process.views().into_iter().find(|view| view.status.pipeline == self.name(0)).ok_or_else(no_such_pipeline)
    }

    /// For work that reads the disk, or is long.
    async fn aside<T: Send + 'static>(self, work: impl FnOnce(Self) -> Answer<T> + Send + 'static) -> Answer<T> {
        tokio::task::spawn_blocking(move || work(self)).await.map_err(|_| Error::internal("a request panicked"))?
    }

    /// For work that waits for a source or a destination.
    async fn remotely<T: Send + 'static>(self, work: impl FnOnce(Self) -> Answer<T> + Send + 'static) -> Answer<T> {
        let permit = self.remote_calls.clone().acquire_owned().await.map_err(Error::internal)?;
        self.aside(move |call| (work(call), drop(permit)).0).await
    }
}

fn no_such_pipeline() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "this process runs no such pipeline", "GET /api/v1/pipelines lists them.")
}

pub(crate) fn router(process: Arc<dyn Control>) -> Router {
    use Access::{Full, None, Read};
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    let mut all = Catalog::new(process, Arc::new(Semaphore::new(MOST_REMOTE_CALLS)));

    all.json(GET, "overview", Read, "Every pipeline at a glance", watch::overview);
    all.json(GET, "pipelines", Read, "Every pipeline's status, with its tables", watch::statuses);
    all.json(GET, "pipelines/{name}", Read, "One pipeline's status", watch::status);
    all.json(GET, "pipelines/{name}/activity", Read, "Changes and lag over time", watch::activity);
    all.json(GET, "pipelines/{name}/tables", Read, "Search a pipeline's tables", tables::search);
    all.json(GET, "pipelines/{name}/tables/{table}", Read, "A table's status and history", tables::detail);
    all.json(GET, "pipelines/{name}/tables/{table}/rows", Full, "The destination's first rows", tables::sample);

    all.json(POST, "pipelines/{name}/pause", Full, "Stop committing", |call| orders::steer(call, Action::Pause));
    all.json(POST, "pipelines/{name}/resume", Full, "Go on", |call| orders::steer(call, Action::Resume));
    all.json(POST, "pipelines/{name}/resync", Full, "Read tables again", |call| orders::steer(call, Action::Resync));
    all.json(POST, "pipelines/{name}/sync", Full, "Commit now, ahead of the schedule", orders::sync);
    all.json(POST, "pipelines/{name}/verify", Full, "Compare with the source, or repair", orders::verify);
    all.json(POST, "reload", Full, "Read the settings again", orders::reload);

    all.json(GET, "usage", Read, "Usage and costs, by month, pipeline and table", watch::usage);
    all.text("/api/v1/usage.csv", Read, "The same as CSV", "text/csv; charset=utf-8", watch::usage_csv);
    all.json(Method::PUT, "usage/rates", Full, "Replace the rates in the settings", setup::set_rates);

    all.json(GET, "setup", Full, "What the settings already have", setup::existing);
    all.json(POST, "setup/source", Full, "Check a source", |call| setup::step(call, |e, d| e.check_source(d)));
    all.json(POST, "setup/destination", Full, "Check a destination", |c| setup::step(c, |e, d| e.check_destination(d)));
    all.json(POST, "setup/tables", Full, "List a source's tables", |call| setup::step(call, |e, d| e.tables(d)));
    all.json(POST, "setup/preview", Full, "Check a whole pipeline", |call| setup::step(call, |e, d| e.preview(d)));
    all.json(POST, "setup/start", Full, "Add a pipeline to the settings, and reload them", setup::start);

    const PLAIN: &str = "text/plain; charset=utf-8";
    all.text("/metrics", Read, "For Prometheus", "text/plain; version=0.0.4; charset=utf-8", |call: Call<_>| {
        call.aside(|call: Call<Nothing>| Ok(metrics::render(&call.process.views())))
    });
    all.text("/healthz", None, "Whether the process answers", PLAIN, |_: Call<Nothing>| async { Ok("ok\n".into()) });
    all.text("/readyz", None, "Whether every pipeline runs", PLAIN, readiness);

    let (router, document) = all.finish();
    let document = ([(CONTENT_TYPE, "application/json")], Bytes::from(document.to_string()));
    let refuse = |status, cause: &'static str| {
        move || async move { Refusal::new(status, cause, "/api/v1/openapi.json lists the routes.") }
    };
    router
        .route("/api/v1/openapi.json", axum::routing::get(move || async move { document }))
        .merge(pages::router())
        .fallback(refuse(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(refuse(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method"))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

/// Names nothing, as anyone may ask.
async fn readiness(call: Call<Nothing>) -> Answer<String> {
    let views = call.process.views();
    let cause = match views.iter().find(|view| !view.is_up()) {
        None if views.is_empty() => "there is no pipeline yet",
        None => return Ok("ok\n".into()),
        Some(view) if view.phase == Phase::Starting && view.status.error.is_none() => "a pipeline is starting",
        Some(_) => "a pipeline is in trouble",
    };
    Err(Error::passing(cause).with_remedy("`wakeline status` says more.").into())
}
