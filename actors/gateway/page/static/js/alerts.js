export class Alerts { draw() {} }
