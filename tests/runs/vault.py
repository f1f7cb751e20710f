"""An operator's own artifact resolver."""

import io


class Vault:
    kept = []

    def save(self, content):
        self.kept.append(content.read())
        return str(len(self.kept) - 1)

    def open(self, locator):
        return io.BytesIO(self.kept[int(locator)])
