//! One runtime and one pool of connections for all of a process's catalogs and buckets.

use std::sync::LazyLock;
use std::time::Duration;

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use tokio::runtime::Runtime;
use url::Url;
use wakeline_core::{Error, Result};

/// It drives sockets and background uploads. Everything else runs on the thread that waits for it.
pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).thread_name("lake").enable_all().build()
    });
    RUNTIME.as_ref().map_err(|error| Error::passing(format!("cannot start the threads for cloud storage: {error}")))
}

pub(crate) fn wait<T>(work: impl Future<Output = T>) -> Result<T> {
    Ok(runtime()?.block_on(work))
}

/// Heeds `HTTPS_PROXY` and `NO_PROXY`, except for this machine itself.
#[derive(Debug)]
pub(crate) struct Pool;

fn client(builder: reqwest::ClientBuilder) -> reqwest::Result<reqwest::Client> {
    builder
        .user_agent(concat!("Wakeline/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .http1_only()
        .connect_timeout(Duration::from_secs(5))
        .timeout(Duration::from_secs(120))
        // S3 closes a connection that has been idle for 20 seconds.
        .pool_idle_timeout(Duration::from_secs(15))
        .build()
}

#[async_trait::async_trait]
impl HttpService for Pool {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        type Shared = LazyLock<reqwest::Result<reqwest::Client>>;
        static REMOTE: Shared = LazyLock::new(|| client(reqwest::Client::builder()));
        static LOCAL: Shared = LazyLock::new(|| client(reqwest::Client::builder().no_proxy()));
        let is_local = matches!(request.uri().host(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let shared = if is_local { &LOCAL } else { &REMOTE };
        shared.as_ref().map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?.call(request).await
    }
}

impl HttpConnector for Pool {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Self))
    }
}

/// The address in a setting. Having no password or query, it can be shown.
pub(crate) fn address(key: &str, text: &str) -> Result<Url> {
    let is_plain =
        |url: &Url| matches!(url.scheme(), "http" | "https") && url.password().is_none() && url.query().is_none();
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Error::settings(
            format!("`{key}` is not an address"),
            "Start it with https://, and leave out any password or query.",
        )
    })
}

/// The innermost cause, which names no address.
pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
