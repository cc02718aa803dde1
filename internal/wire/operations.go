package wire

import "time"

// CertificateLife is how long certificates last unless the cluster's setting says otherwise.
const CertificateLife = 90 * 24 * time.Hour

// MaxBlockages bounds a BlockageList.
const MaxBlockages = 10_000
