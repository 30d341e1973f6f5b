//! Rights that the hub has only in a worker's open namespaces: to list Secrets, and to read logs.
//!
//! A pod there can mount any Secret anyway. On the whole cluster, the same rights would be an administrator's.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use serde_json::json;

use super::handshake::Connection;
use crate::{
    api::names,
    client::{Error, paths::ROLE_BINDINGS, user_name},
    observe::Key,
};

/// The worker's authorizer learns of a binding through a watch.
const UNTIL_IN_FORCE: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_millis(50)).with_max_times(20);

impl Connection {
    /// Makes a request in a namespace. If it lacks the permission, we bind our role there, and try again.
    pub async fn admitted<T, F>(&self, namespace: &str, mut request: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        match request().await {
            Err(error) if error.is_lack_of_permission() => self.bind(namespace).await?,
            answer => return answer,
        }
        request.retry(UNTIL_IN_FORCE).when(Error::is_lack_of_permission).await
    }

    /// The account may be the one from `join`, or the one from the manifest. Each may bind only its own role.
    async fn bind(&self, namespace: &str) -> Result<(), Error> {
        let user = &user_name(&self.api).await?;
        match self.bind_role(namespace, &names::joined_account(&self.owner), user).await {
            Err(error) if error.code().is_some() => self.bind_role(namespace, names::WORKER_ACCOUNT, user).await,
            outcome => outcome,
        }
    }

    async fn bind_role(&self, namespace: &str, account: &str, user: &str) -> Result<(), Error> {
        let name = names::namespace_role(account);
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": name, "labels": {names::OWNER: self.owner}},
            "roleRef": {"apiGroup": ROLE_BINDINGS.group, "kind": "ClusterRole", "name": name},
            "subjects": [{"apiGroup": ROLE_BINDINGS.group, "kind": "User", "name": user}],
        });
        self.api.apply(&ROLE_BINDINGS.at(&Key::new(namespace, &name)), "jobferry", &binding).await.map(drop)
    }
}
