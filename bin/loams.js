#!/usr/bin/env node
import "../dist/cli/launcher.js";
