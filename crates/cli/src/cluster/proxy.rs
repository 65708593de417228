//! Which proxy leads to the API server, by the rules of Go and so of kubectl.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use ipnet::IpNet;

/// `configured` is the cluster's `proxy-url`, which no variable overrides.
pub(super) fn choose(
    server: &Uri,
    configured: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>> {
    if let Some(url) = configured.filter(|url| !url.is_empty()) {
        return parse(url, "the cluster's proxy-url");
    }
    let variable =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|it| !it.is_empty());
    let (name, port) = if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let (host, port) = (server.host().unwrap_or_default().to_lowercase(), server.port_u16().unwrap_or(port));
    let host = host.trim_matches(['[', ']']);

    let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_direct = host == "localhost"
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        || exceptions.split(',').any(|exception| covers(exception.trim(), host, port));
    variable(name).filter(|_| !is_direct).map_or(Ok(None), |url| parse(&url, name))
}

/// The error does not quote the URL, which can hold a password.
fn parse(url: &str, source: &str) -> Result<Option<Uri>> {
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let parsed =
        url.parse::<Uri>().ok().filter(|it| matches!(it.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
    parsed.map(Some).with_context(|| format!("{source} is not an http, https or socks5 URL"))
}

fn covers(exception: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(range) = exception.parse::<IpNet>().or_else(|_| exception.parse::<IpAddr>().map(IpNet::from)) {
        return address.is_some_and(|address| range.contains(&address));
    }
    let (name, only_port) = exception.rsplit_once(':').unwrap_or((exception, ""));
    let is_named = match (address, name.trim_start_matches('*')) {
        (Some(_), _) => address == name.trim_matches(['[', ']']).parse().ok(),
        (None, parent) if parent.starts_with('.') => host.ends_with(parent),
        (None, _) => host == name || host.ends_with(&format!(".{name}")),
    };
    exception == "*" || (is_named && !name.is_empty() && (only_port.is_empty() || only_port.parse() == Ok(port)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, configured: Option<&str>, exceptions: &str) -> Option<String> {
        let variable = |name: &str| match name {
            "https_proxy" => Some("proxy:3128".to_owned()),
            "NO_PROXY" => Some(exceptions.to_owned()),
            _ => None,
        };
        choose(&server.parse().unwrap(), configured, variable).unwrap().map(|url| url.to_string())
    }

    #[test]
    fn the_exceptions_are_those_of_kubectl() {
        let cases = [
            ("api.corp.example:6443", "corp.example", true),
            ("corp.example", " other, Corp.Example,", true),
            ("corp.example", ".corp.example", false),
            ("api.corp.example", "*.corp.example", true),
            ("notcorp.example", "corp.example", false),
            ("corp.example:6443", "corp.example:6443", true),
            ("corp.example", "corp.example:6443", false),
            ("10.1.2.3:6443", "10.0.0.0/8", true),
            ("10.1.2.3:6443", "10.1.2.3:6443", true),
            ("10.1.2.3", "2.3,,<local>", false),
            ("10.1.2.3", "*", true),
            ("[fd00::1]:6443", "fd00::1", true),
            ("127.0.0.1:6443", "", true),
            ("[::1]", "", true),
            ("localhost", "", true),
            ("corp.example", "", false),
        ];
        for (host, exceptions, is_direct) in cases {
            let expected = (!is_direct).then(|| "http://proxy:3128/".to_owned());
            assert_eq!(chosen(&format!("https://{host}"), None, exceptions), expected, "{host} with {exceptions:?}");
        }
        assert_eq!(chosen("http://corp.example", None, ""), None);
        assert_eq!(chosen("https://localhost", Some("socks5://gate:1080"), "*").unwrap(), "socks5://gate:1080/");
    }
}
