"""The FX adapter, the market's conventions for symbols, dates and points, and a simulated pricing engine."""
