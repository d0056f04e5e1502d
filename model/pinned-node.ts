/** The Node that the launcher falls back on, and that goes into the Lambda layer. */
export const NODE_VERSION = "24.24.0";

/** Of `bin/node` in each package `node-linux-ARCH`. The packages are a third party's copy of the official builds. */
export const NODE_SHA256: Record<string, string> = {
  x64: "33a44002e9325102d5c6b62ded489d780fa5de598991538bc3c83187718ce48f",
  arm64: "b8f5804352b9aa4f85b08680b5f0f9d98b3fa1f8962ba6666b81bc9d4e1bc04d",
};

/** Of the one for arm64, so that an app too large for Lambda is refused with nothing downloaded. */
export const NODE_ARM64_BYTES = 123_456_600;
