//! Makes a certificate, and says when it is due for renewal.
//!
//! Each has an authority of its own, whose key is thrown away, so nothing stored can certify another host.

use k8s_openapi::jiff::tz::Offset;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

const DAY: i64 = 24 * 60 * 60;
const LIFETIME: SignedDuration = SignedDuration::from_secs(365 * DAY);
const RENEW_BEFORE: SignedDuration = SignedDuration::from_secs(120 * DAY);
/// Leaves room for clocks that run behind.
const BACKDATE: SignedDuration = SignedDuration::from_secs(DAY);
const PEM_END: &str = "-----END CERTIFICATE-----\n";

/// All in PEM.
#[derive(Clone, PartialEq)]
pub struct Issued {
    pub certificate: String,
    pub key: String,
    /// Its authority, and then that of the certificate before it, which other replicas may still serve.
    pub authorities: String,
    /// Separated by commas.
    pub hosts: String,
    pub expires: Timestamp,
}

impl Issued {
    pub fn new(hosts: &str, earlier_authorities: &str, now: Timestamp) -> Result<Self, rcgen::Error> {
        let midnight = |at: Timestamp| {
            let date = Offset::UTC.to_datetime(at);
            rcgen::date_time_ymd(date.year().into(), date.month().cast_unsigned(), date.day().cast_unsigned())
        };
        let params = |name: String, hosts: Vec<String>| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            (params.not_before, params.not_after) = (midnight(now - BACKDATE), midnight(now + LIFETIME));
            Ok::<_, rcgen::Error>(params)
        };
        let mut authority = params(format!("muster-authority-{}", now.as_millisecond()), Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let (mut server, key) =
            (params("muster".into(), hosts.split(',').map(Into::into).collect())?, KeyPair::generate()?);
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let previous = earlier_authorities.split_inclusive(PEM_END).next().filter(|pem| pem.ends_with(PEM_END));
        Ok(Self {
            certificate: server.signed_by(&key, &authority)?.pem(),
            key: key.serialize_pem(),
            authorities: authority.pem() + previous.unwrap_or_default(),
            hosts: hosts.into(),
            expires: Timestamp::from_second(server.not_after.unix_timestamp()).unwrap_or(now),
        })
    }

    pub fn will_do(&self, hosts: &str, now: Timestamp) -> bool {
        self.hosts == hosts && now + RENEW_BEFORE < self.expires
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_does_for_its_hosts_until_a_third_of_its_life_is_left() {
        let now: Timestamp = "2030-01-01T12:00:00Z".parse().unwrap();
        let issued = Issued::new("a,127.0.0.1", "", now).unwrap();
        let after = |days| now + SignedDuration::from_secs(days * DAY);
        assert_eq!(issued.expires.to_string(), "2031-01-01T00:00:00Z");
        assert!(issued.will_do("a,127.0.0.1", after(244)));
        assert!(!issued.will_do("a,127.0.0.1", after(245)));
        assert!(!issued.will_do("b", now));
    }

    #[test]
    fn only_the_authority_before_it_stays_trusted() {
        let next = |earlier: &str| Issued::new("a", earlier, Timestamp::UNIX_EPOCH).unwrap().authorities;
        let first = next("not a certificate");
        let second = next(&first);
        let third = next(&second);
        assert_eq!([&first, &second, &third].map(|pem| pem.matches(PEM_END).count()), [1, 2, 2]);
        assert!(second.ends_with(&first) && !third.contains(&first));
    }
}
