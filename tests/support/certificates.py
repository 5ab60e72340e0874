"""An authority, and a certificate of its signing that serves for both ends."""

import subprocess

NEW_KEY = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


class Certificates:
    def __init__(self, folder, *addresses):
        self.folder = folder
        self.ca, self.other_ca = folder / "ca.pem", folder / "other.pem"
        self.cert, self.key = folder / "cert.pem", folder / "key.pem"
        self.both, self.keystore = folder / "both.pem", folder / "keystore.p12"
        for name in ("ca", "other"):
            self._openssl(f"{NEW_KEY} -subj /CN={name} -out {name}.pem -keyout {name}.key")
        names = ",".join(f"IP:{each}" for each in addresses)
        self._openssl(
            f"{NEW_KEY} -subj /CN=test -CA ca.pem -CAkey ca.key -out cert.pem -keyout key.pem "
            f"-addext subjectAltName={names} -addext basicConstraints=CA:FALSE"
        )
        self._openssl(
            "pkcs12 -export -in cert.pem -inkey key.pem -out keystore.p12 -passout pass:test"
        )
        self.both.write_text(self.key.read_text() + self.cert.read_text())

    def _openssl(self, words):
        subprocess.run(
            ["openssl", *words.split()], cwd=self.folder, check=True, capture_output=True
        )
